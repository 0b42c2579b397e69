// Enough of CUDA C++ for the host's compiler. A thread is a coroutine that barriers suspend.
#include <coroutine>

#define __device__ static
#define __shared__ static
#define __syncthreads() co_await std::suspend_always()

struct Thread : std::coroutine_handle<> {
  struct promise_type {
    Thread get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
};

static struct { unsigned x; } blockIdx, threadIdx;

// Returns how many threads ended while others of their block waited at a barrier.
template <class Start> int run_grid(unsigned blocks, unsigned size, Start start) {
  Thread threads[1024];
  while (blocks--) {  // backwards, since no order is promised
    blockIdx.x = blocks;
    for (unsigned k = 0; k < size; k++) threads[k] = start();
    unsigned done = 0;
    while (!done)
      for (threadIdx.x = size; threadIdx.x--;) threads[threadIdx.x].resume(), done += threads[threadIdx.x].done();
    for (unsigned k = 0; k < size; k++) threads[k].destroy();
    if (done < size) return done;
  }
  return 0;
}

static float widen_half(unsigned short x) { return __builtin_bit_cast(_Float16, x); }
static unsigned short narrow_half(float x) { return __builtin_bit_cast(unsigned short, (_Float16)x); }
static float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
static float one_nan(float x) { return x == x ? x : __uint_as_float(0x7fffffff); }  // as on a GPU
static unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
static long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
static unsigned long long __umul64hi(unsigned __int128 a, unsigned long long b) { return a * b >> 64; }
static int __popc(unsigned x) { return __builtin_popcount(x); }
static int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
static int __clz(int x) { return x ? __builtin_clz(x) : 32; }
static int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

#define UNARY(name) extern "C" { float name##f(float); double name(double); }
UNARY(fabs) UNARY(sqrt) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint)
extern "C" {
float copysignf(float, float), fmaf(float, float, float);
double copysign(double, double), fma(double, double, double);
}

#define ATOMIC(name, update) \
  template <class T> T atomic##name(T *p, T x) { T old = *p; *p = update; return old; }
ATOMIC(Add, old + x) ATOMIC(Or, old | x) ATOMIC(Exch, x)
ATOMIC(Min, old < x ? old : x) ATOMIC(Max, old > x ? old : x)
template <class T> T atomicCAS(T *p, T expected, T x) { T old = *p; if (old == expected) *p = x; return old; }
