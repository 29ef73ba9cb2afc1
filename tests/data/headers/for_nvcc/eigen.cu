#include <Eigen/Dense>

static_assert(sizeof(Eigen::Matrix3f) == 36 && alignof(Eigen::Vector4f) == 16);

extern "C" __global__ void rotate(Eigen::Vector3f* points, const Eigen::Matrix3f* basis, float angle) {
  const Eigen::Quaternionf turn(Eigen::AngleAxisf(angle, Eigen::Vector3f::UnitZ()));
  points[threadIdx.x] = turn * (basis->inverse() * points[threadIdx.x]).normalized();
}

// The compiler can work this determinant out, so the test finds it in the PTX.
extern "C" __global__ void determinant(int* out) {
  Eigen::Matrix2i matrix;
  matrix << 300, 7, 11, 250;
  *out = matrix.determinant();
}
