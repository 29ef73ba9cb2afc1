// A client that prints NVRTC's release and what a compile gave. With OPEN it opens that name; otherwise it links NVRTC,
// and calls it through pointers unless DIRECT is defined. Built as a library, it is entered by `run`; EARLY is
// what it does as it is loaded.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <nvrtc.h>
#include <stdio.h>
#include <string.h>

#if defined(DIRECT)
#define CALL(name) name
#elif defined(OPEN)
#define CALL(name) ((__typeof__(&name))dlsym(dlopen(OPEN, RTLD_NOW), #name))
#else
#define CALL(name) (*(__typeof__(&name) volatile*)&(__typeof__(&name)){name})
#endif

__typeof__(&nvrtcGetPTX) get_ptx;

int run(void) {
  int major = 0;
  int minor = 0;
  nvrtcProgram program;
  static char ptx[1 << 16];
  CALL(nvrtcVersion)(&major, &minor);
  CALL(nvrtcCreateProgram)(&program, "__global__ void k(int* p) { *p = 424242; } // include", "k.cu", 0, NULL, NULL);
  const int status = CALL(nvrtcCompileProgram)(program, 0, NULL);
  (get_ptx ? get_ptx : CALL(nvrtcGetPTX))(program, ptx);
  printf("%d.%d %d %s\n", major, minor, status, strstr(ptx, "424242") ? "right" : "wrong");
  fflush(stdout);
  return CALL(nvrtcDestroyProgram)(&program);
}

#ifdef EARLY
__attribute__((constructor)) static void early(void) { EARLY; }
#endif

int main(void) { return run(); }
