// Runs generated CUDA kernels one thread at a time, and prints a digest of the memory that each leaves.
#include <algorithm>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <sys/wait.h>
#include <unistd.h>

#define __global__
#define __device__
struct { unsigned x; } blockIdx, threadIdx, blockDim, gridDim;

// CUDA's overloads, among which an int and an int64_t are ambiguous.
#define EXTREMES(R, A, B) \
  R min(A a, B b) { return (R)a < (R)b ? (R)a : (R)b; } \
  R max(A a, B b) { return (R)a > (R)b ? (R)a : (R)b; }
#define EITHER_SIGN(T) \
  EXTREMES(T, T, T) EXTREMES(unsigned T, unsigned T, unsigned T) \
  EXTREMES(unsigned T, T, unsigned T) EXTREMES(unsigned T, unsigned T, T)
EITHER_SIGN(int) EITHER_SIGN(long) EITHER_SIGN(long long)
int __popc(unsigned bits) { return __builtin_popcount(bits); }
void atomicAdd(int* sum, int term) { *sum += term; }

// A near miss lands in the slack around x and y, and a far one ends the process.
constexpr int SLACK = 64, LENGTH = 640;
struct { int64_t wide[16]; int out[16]; float x[LENGTH], y[LENGTH]; } memory;
uint64_t digest;

// Called after every thread, so that a later one cannot overwrite a difference.
void observe() {
  auto words = reinterpret_cast<const uint64_t*>(&memory);
  for (size_t i = 0; i < sizeof memory / 8; ++i) digest = (digest ^ digest >> 29 ^ words[i]) * 0x9e3779b97f4a7c15;
}

#define LAUNCH(blocks, threads) \
  for (gridDim.x = blocks, blockDim.x = threads, blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) \
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; observe(), ++threadIdx.x)

template <class Launcher> void report(int number, Launcher run) {
  if (fork()) { wait(nullptr); return; }
  alarm(5);
  static const int ids[] = {1, -1, 0, INT_MAX, 2};
  static const unsigned slots[] = {2, 0, 0xffffffff, 1, 3};
  static const short shorts[] = {0, 3, 1, -1, 2};
  for (int i = 0; i < LENGTH; ++i) memory.x[i] = i;
  float *x = memory.x + SLACK, *y = memory.y + SLACK;
  run(x, y, memory.out, memory.wide, ids, slots, shorts, 4, 5, -2, 6, 1664525077, 0x85ebca6b);
  run(x, y, memory.out, memory.wide, ids, slots, shorts, 5, 2, -1, 11, -1640531535, 0xffffffff);
  dprintf(1, "%d %lx\n", number, digest);
  _exit(0);
}
