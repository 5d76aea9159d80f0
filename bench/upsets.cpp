// The simulator's driver, and a way to flip any bit of the core's state. See upsets.py.
#include "driver.cpp"

template <size_t Bits> static void flip(cxxrtl::value<Bits> &value, size_t bit) {
    value.data[bit / 32] ^= 1u << bit % 32;
}

template <size_t Bits> static void flip(cxxrtl::wire<Bits> &wire, size_t bit) {
    flip(wire.curr, bit);
    flip(wire.next, bit);
}

template <size_t Bits> static void flip(cxxrtl::memory<Bits> &memory, size_t bit) {
    flip(memory[bit / Bits], bit % Bits);
}

extern "C" void bench_flip(Bench *bench, size_t item, size_t bit) {
    auto &core = bench->core;
    switch (item) {
#include "items.inc"
    }
}
