// Hopper's asynchronous product over a warpgroup of four warps. Needs the features wgmma and setmaxnreg.
#pragma once

#include "arch/base.cuh"

namespace kiln::gpu {

constexpr int kWarpgroupSize = 128;

KILN_INLINE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
KILN_INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
KILN_INLINE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Keep the compiler from moving a register's write below wgmma_fence(), or its read above wgmma_wait().
KILN_INLINE void pin(u32& value) { asm volatile("" : "+r"(value)); }
KILN_INLINE void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }

template <int Registers>
KILN_INLINE void release_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}
template <int Registers>
KILN_INLINE void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

// An operand in shared memory: rows of 128 bytes along k, whose 16-byte units are swizzled by the row's low three bits.
// Adding n to a descriptor moves it by 16n bytes.
KILN_INLINE u64 swizzled_operand(u32 address) {
  constexpr u64 kEightRows = 1024 / 16, kSwizzle128 = 1;
  return (address & 0x3ffff) >> 4 | u64{1} << 16 | kEightRows << 32 | kSwizzle128 << 62;
}

#define KILN_SUMS_2(i)                                                                                                 \
  "+f"(d[i][0]), "+f"(d[i][1]), "+f"(d[i][2]), "+f"(d[i][3]), "+f"(d[i + 1][0]), "+f"(d[i + 1][1]), "+f"(d[i + 1][2]), \
      "+f"(d[i + 1][3])
#define KILN_SUMS_4(i) KILN_SUMS_2(i), KILN_SUMS_2(i + 2)
#define KILN_SUMS_8(i) KILN_SUMS_4(i), KILN_SUMS_4(i + 4)
#define KILN_SUMS_16(i) KILN_SUMS_8(i), KILN_SUMS_8(i + 8)
#define KILN_SUMS_32(i) KILN_SUMS_16(i), KILN_SUMS_16(i + 16)
#define KILN_NAMES_2 "%0,%1,%2,%3,%4,%5,%6,%7"
#define KILN_NAMES_4 KILN_NAMES_2 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define KILN_NAMES_8 KILN_NAMES_4 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define KILN_NAMES_16                                                \
  KILN_NAMES_8                                                       \
  ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
  ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define KILN_NAMES_32                                                            \
  KILN_NAMES_16                                                                  \
  ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79"             \
  ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"             \
  ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111" \
  ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"

// d += a * b over 16 values of k. Each warp's d[i] and a are the fragments of mma_f16, for columns 8i to 8i + 7.
#define KILN_WGMMA(tiles, columns, inputs)                                                                           \
  KILN_INLINE void wgmma_f16(float(&d)[tiles][4], const u32(&a)[4], u64 b) {                                         \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.f16.f16 {" KILN_NAMES_##tiles "}, " inputs    \
                                                                                                     ", 1, 1, 1, 0;" \
                 : KILN_SUMS_##tiles(0)                                                                              \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));                                              \
  }
KILN_WGMMA(2, 16, "{%8,%9,%10,%11}, %12")
KILN_WGMMA(4, 32, "{%16,%17,%18,%19}, %20")
KILN_WGMMA(8, 64, "{%32,%33,%34,%35}, %36")
KILN_WGMMA(16, 128, "{%64,%65,%66,%67}, %68")
KILN_WGMMA(32, 256, "{%128,%129,%130,%131}, %132")
#undef KILN_WGMMA

}  // namespace kiln::gpu
