// Every header of glibc includes this one. Finding a compiler that is not GCC, it defines __attribute__ as nothing.
// __global__, __shared__ and __align__ are attributes, so the source would compile to a module with no kernel.
#pragma once

// Test for glibc by another of its headers, since __has_include(<sys/cdefs.h>) would find this wrapper.
#if __has_include(<bits/wordsize.h>)
#include_next <sys/cdefs.h>
#undef __attribute__
#undef __restrict

// NVRTC does not name the host's processor, so x86-64's glibc describes i386, where ssize_t and off_t are too small.
// Unless the 32-bit library is installed, glibc fails by itself, for want of this header.
#if __WORDSIZE == 32 && __has_include(<gnu/stubs-32.h>)
#error "glibc's headers assume a 32-bit machine under NVRTC: compile with -D__x86_64__, or with nvcc"
#endif
#endif
