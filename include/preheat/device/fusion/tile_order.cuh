// The order in which both kernels visit the tiles of the result, which CUTLASS calls rasterisation.
#pragma once

namespace preheat::fusion::device {

/// A position in a batch of matrices. Its user says whether rows and columns count tiles or elements.
template <class Index>
struct Coord {
  Index batch;
  Index row;
  Index column;
};

/// Returns the position of tile number `tile` in a batch of grids that each have `rows` by `columns` tiles.
///
/// In row-major order, the tiles in flight would share one tile row of A and between them read all of B, which may not
/// fit in the L2 cache. So the grid is cut into bands of `group` rows, and a band is walked column by column. The tiles
/// in flight then cover a compact patch, and share both operands.
template <class Index>
__forceinline__ Coord<Index> rasterize(Index tile, Index rows, Index columns, Index group) {
  const Index batch = tile / (rows * columns);
  tile -= batch * rows * columns;
  const Index band = tile / (group * columns);
  tile -= band * group * columns;
  const Index height = min(group, rows - band * group);
  const Index column = tile / height;
  // Odd bands run from right to left, so that each band starts with the columns of B that are still cached.
  return {batch, band * group + tile - column * height, band % 2 == 0 ? column : columns - 1 - column};
}

}  // namespace preheat::fusion::device
