"""Headers and sources that split a language feature across the end of the preamble: name to (header, source)."""


def kernel(statements, ahead=""):
    return f'{ahead}\nextern "C" __global__ void k(int* p) {{ {statements} }}\n'


LATE_LOOKUP = """
template <class T> __device__ int f(T t) { return g(t); }
template <class T> __device__ int g(T) { return 1; }
struct S {};
__device__ inline int u() { return f(S{}); }
"""

FEATURES = {
    "late_overload": (LATE_LOOKUP, kernel("*p = u();", "__device__ int g(S) { return 2; }")),
    "late_specialisation": (LATE_LOOKUP, kernel("*p = u();", "template <> __device__ int g(S) { return 3; }")),
    "late_definition": (
        "template <class T> __device__ T f(T); struct Later; __device__ inline int u(int x) { return f(x); }",
        kernel(
            "*p = u(*p) + sizeof(Later);",
            "template <class T> __device__ T f(T x) { return x * x; } struct Later { int a[5]; };",
        ),
    ),
    "virtuals": (
        "struct A { __device__ virtual int f() { return 1; } }; struct B : virtual A { __device__ int f() override; };",
        kernel("B b; A a; A* q = *p ? &a : &b; *p = q->f();", "__device__ int B::f() { return 2; }"),
    ),
    "lambdas": (
        "template <class F> __device__ __noinline__ int call(F f) { return f(2); }\n"
        "__device__ inline auto make(int x) { return [x](auto y) { return x * y; }; }",
        kernel("*p = call(make(*p)) + call([&](int y) { return p[y]; });"),
    ),
    "internal_linkage": (
        "namespace { __device__ int n = 3; struct Hidden { int a; }; }\n"
        "static __device__ __noinline__ int next() { static int calls; return ++calls + n++; }\n"
        "template <class T> __global__ void t(T x) { n = sizeof x; } template __global__ void t(Hidden);",
        kernel("*p = next() + m++;", "namespace { __device__ int m; }"),
    ),
    "module_id": (
        "__device__ int helper(int x) { return x; }",
        "namespace { struct Hidden; }\ntemplate <class T = Hidden> __global__ void k(int* p) { *p = helper(*p); }\n",
    ),
    "memory_spaces": (
        "__constant__ int c[4] = {1, 2, 3, 4}; __managed__ int m; extern __shared__ int d[];\n"
        'template <int N> __device__ int v = N; __device__ const char* text = "header";',
        kernel('__shared__ int s[8]; s[*p] = c[*p] + d[1] + m + v<7>; __syncthreads(); printf("%s %d", text, s[2]);'),
    ),
    "constexpr": (
        "constexpr int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }\n"
        "template <int... N> struct Sum { static constexpr int value = (fib(N) + ...); };\n"
        "constexpr int early = Sum<5, 6>::value;\n"
        "template <class T> struct Box { T t; }; template <class T> Box(T) -> Box<T>; enum class E : char { a = 3 };",
        kernel("auto [x] = Box{Sum<9, 10>::value + early}; *p = x + int(E::a);"),
    ),
    "where_am_i": (
        "__device__ inline const char* file() { return __FILE__; } constexpr int line = __LINE__;\n"
        "template <class T> __device__ const char* me() { return __PRETTY_FUNCTION__; }\n"
        "__device__ inline void check(int x) { assert(x); }",
        kernel(
            'check(*p); assert(p[1]); printf("%s %s %s %d", file(), __FILE__, me<int>(), line + __LINE__);\n'
            'auto f = [] {}; struct { int a; } s{}; printf("%s %s %d", me<decltype(f)>(), me<decltype(s)>(), s.a); f();'
        ),
    ),
    "pragmas": (
        "#pragma pack(push, 2)\n#pragma nv_diag_suppress 177\nstruct Early { char c; double d; };",
        kernel("int unused; *p = sizeof(Early) + sizeof(Late);", "struct Late { char c; int i; };\n#pragma pack(pop)"),
    ),
    "warnings": (
        '#warning from the header\n#pragma message("a remark")\n__device__ inline int w() { int unused; }\n'
        "[[deprecated]] __device__ inline int old() { return 0; } static __device__ void never() {}\n"
        "template <class T> __device__ int narrow(T) { char c = 1000; return c; }",
        kernel("int also_unused; *p = w() + old() + narrow(1);"),
    ),
    "errors": (
        "template <class T> __device__ int f(T t) { return t.member; } __device__ int twice(int); struct S { int a; };",
        kernel("*p = f(1) + twice() + missing;", "struct S { int b; };"),
    ),
    "macros": (
        "#define FROM_HEADER(x) (x + LATE + DASH_D)\n#define AGAIN 1",
        kernel("printf(STR(TEXT)); *p = FROM_HEADER(1);", "#define STR_(...) #__VA_ARGS__\n#define STR(x) STR_(x)")
        + "#define AGAIN 2\n#define LATE 9\n#define DASH_D 9\n#define __EARLY 9\n",
    ),
    "open_namespace": ("namespace left_open { constexpr int n = 4;", kernel("*p = left_open::n;", "}")),
}

# They stand ahead of the include, and on the command line, in every case.
AHEAD = "#define LATE 2\n#define __EARLY 1\n"
DEFINES = {"DASH_D": 3, "TEXT": '"a  b", c'}

# The header of each source below. It reads a macro and a type only if the source says that it has them.
SHAPE_HEADER = """#pragma once
#ifdef __HAS_REAL
__device__ inline real twice(real x) { return x + x; }
#endif
template <class T> __device__ __noinline__ int first(T x) { return [=] { return x + 1; }(); }
"""
INCLUDE = "#include <shape.h>\n"
# Its warning and its strings show the line and the file that the compiler takes it to be in.
BODY = kernel('int unused; *p = first(*p) + VARIANT + __LINE__; printf("%s", __FILE__);')
OTHER = kernel("int other; *p = __LINE__ + VARIANT;")

# Sources whose includes stand inside an #if that holds code. VARIANT is replaced by a number, and all variants of one
# source share a PCH.
OPEN_GROUPS = {
    "guard": f"#ifndef K_VARIANT_H\n#define K_VARIANT_H\n  #define TILE_SIZE VARIANT\n{INCLUDE}{BODY}#endif\n",
    "reserved_guard": f"// A licence.\n#if !defined(__K_H__)\n#define __K_H__\n{INCLUDE}{BODY}#endif  // __K_H__\n",
    "guard_that_is_set": f"#ifndef DASH_D\n#define DASH_D\n{INCLUDE}#error skipped\n#else\n{OTHER}#endif\n",
    "nested": f"#ifndef K_H\n#define K_H\n#ifdef __CUDACC__\n#define AGAIN 1\n{INCLUDE}{BODY}#define AGAIN 2\n"
    "#else\n#error skipped\n#endif\n#warning between\n#endif\n#warning after\n",
    "not_taken": f"#ifdef __ABSENT\n#define SKIPPED 1\n{INCLUDE}skipped\n#elif !defined(SKIPPED)\n{OTHER}#endif\n"
    "__device__ int line = __LINE__;\n#if 0\nx\n#endif\n",
    "in_else": f"#ifdef __ABSENT\n#error skipped\n#else\n{INCLUDE}{BODY}#endif\n",
    "in_elif": f"#if 0\n#elif 1\n{INCLUDE}{BODY}#else\nskipped\n#endif\n",
    "earlier_branch_taken": f"#if 1\n#elif 1\n{INCLUDE}skipped\n#else\nskipped\n#endif\n{OTHER}",
    "later_branch_taken": f"#if 0\n#elif 0\n{INCLUDE}skipped\n#else\n{OTHER}#endif\n",
    "cr_lf": f"#ifndef K_H\n#define K_H\n#define LONG \\\n VARIANT\n// \\\nx\n{INCLUDE}{BODY}#endif\n".replace(
        "\n", "\r\n"
    ),
}

# Sources with #line or aliases ahead of their includes. They get no PCH where lambdas are named by line.
LINES_AND_ALIASES = {
    "line": f'#line 100 "kernel_VARIANT.py"\n#define AGAIN 1\n{INCLUDE}{BODY}#define AGAIN 2\n',
    "line_marker": f'# 7 "kernel.py"\n#ifndef K_H\n#define K_H\n#line 50\n{INCLUDE}{BODY}#endif\n',
    "typedefs": "#ifdef __CUDACC_RTC__\ntypedef float real;  // VARIANT\n#else\n#include <cmath>\n#endif\n"
    f"using text = const char*;\n#define __HAS_REAL\n{INCLUDE}{BODY}__device__ real f(real x) {{ return twice(x); }}\n",
    "beside": f'typedef int word;\n#include "beside.h"\n{BODY}',
}

# Sources with other declarations there. They get none with line information either.
DECLARATIONS = {
    "struct": "#ifndef K_H\n#define K_H\nnamespace n {\ntemplate <class T> constexpr bool no = false;\n"
    "struct Real { static constexpr int size = 1; float x; };\n}\nusing real = n::Real;\n"
    "__device__ inline real operator+(const real& a, real b) { return {a.x + b.x + '#'}; }\n"
    f'extern "C" {{ __device__ int counter; }}\n#define __HAS_REAL\n{INCLUDE}{BODY}'
    "__device__ real f(real x) { return twice(x); }\n#endif\n",
}

# Sources whose diagnostics or code would give a PCH away. They must come out as a plain compile has them.
TRAPS = {
    "unused_constant": f"constexpr int never = 1;\n{INCLUDE}{BODY}",
    "unused_function": f"#define LOCAL static\nLOCAL __device__ void never() {{}}\n{INCLUDE}{BODY}",
    "unnamed_namespace": f"namespace {{ __device__ int never() {{ return 1; }} }}\n{INCLUDE}{BODY}",
    "warning_ahead": f"__device__ inline void f() {{ int unused; }}\n{INCLUDE}{BODY}",
    "file_ahead": f"__device__ void f() {{ printf(__FILE__); }}\n{INCLUDE}{BODY}",
    "cited_later": f"typedef int word;\n{INCLUDE}{BODY}typedef char word;\n",
    "error_ahead": f"typedef nothing word;\n{INCLUDE}{BODY}",
    "missing_after_line": f'#line 40 "kernel.py"\n#include <missing.h>\n{BODY}',
    "no_endif": f"#ifdef __CUDACC__\n{INCLUDE}{BODY}",
    "in_a_namespace": f"namespace n {{\n{INCLUDE}{BODY}}}\n",
    "line_in_a_branch": f"#if 0\n#line 90\n#endif\n{INCLUDE}{BODY}",
}
SHAPES = OPEN_GROUPS | LINES_AND_ALIASES | DECLARATIONS | TRAPS
