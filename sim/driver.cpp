// Drives a core that Yosys has turned into C++, for sim/compiled.py to call through ctypes.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "core.cc"

struct Bench {
    cxxrtl_design::p_core core;
    uint64_t clock = 0, blocked_until = 0;
    std::vector<uint32_t> words;
    std::vector<uint64_t> line_ends, packet_ends;
    // What the outputs were at the last clock edge.
    bool took_beat = false, took_access = false, answered = false;
    uint32_t answer = 0;

    // Yosys orders the logic so that one pass settles the outputs and finds the next state.
    void tick() {
        core.prev_p_aclk.set(false);
        core.p_aclk.set(true);
        core.p_m__axis__tready.set(clock >= blocked_until);
        core.eval();
        took_beat = high(core.p_s__axis__tvalid) && high(core.p_s__axis__tready);
        took_access = high(core.p_s__axi__awready) || high(core.p_s__axi__arready);
        answered = high(core.p_s__axi__bvalid) || high(core.p_s__axi__rvalid);
        answer = core.p_s__axi__rdata.get<uint32_t>();
        if (took_beat && high(core.p_s__axis__tlast)) line_ends.push_back(clock);
        if (high(core.p_m__axis__tvalid) && high(core.p_m__axis__tready)) {
            words.push_back(core.p_m__axis__tdata.get<uint32_t>());
            if (high(core.p_m__axis__tlast)) packet_ends.push_back(clock);
        }
        cxxrtl::observer nobody;
        core.commit(nobody);
        clock++;
    }

    template <class Port> static bool high(const Port &port) { return port.template get<bool>(); }
};

template <class Item> static size_t drain(std::vector<Item> &items, Item *into) {
    size_t count = items.size();
    if (into) {
        std::copy(items.begin(), items.end(), into);
        items.clear();
    }
    return count;
}

extern "C" {

void bench_idle(Bench *bench, uint64_t clocks) {
    while (clocks--) bench->tick();
}

void bench_reset(Bench *bench) {
    bench->core.p_aresetn.set(false);
    bench->tick();
    bench->core.p_aresetn.set(true);
    while (!Bench::high(bench->core.p_s__axis__tready)) bench->tick();
}

Bench *bench_open() {
    auto *bench = new Bench;
    auto &core = bench->core;
    core.p_s__axi__wstrb.set(15u);
    core.p_s__axi__bready.set(true);
    core.p_s__axi__rready.set(true);
    bench_reset(bench);
    return bench;
}

void bench_close(Bench *bench) { delete bench; }

uint64_t bench_clock(Bench *bench) { return bench->clock; }

// The output takes no word for that many clocks from now.
void bench_block(Bench *bench, uint64_t clocks) { bench->blocked_until = bench->clock + clocks; }

// Gives the word read, or -1 if there is no answer within `patience` clocks.
int64_t bench_access(Bench *bench, bool write, uint32_t offset, uint32_t word, uint64_t patience) {
    auto &core = bench->core;
    core.p_s__axi__awaddr.set(offset);
    core.p_s__axi__araddr.set(offset);
    core.p_s__axi__wdata.set(word);
    for (bool asking = true; patience--; asking = asking && !bench->took_access) {
        core.p_s__axi__awvalid.set(asking && write);
        core.p_s__axi__wvalid.set(asking && write);
        core.p_s__axi__arvalid.set(asking && !write);
        bench->tick();
        if (bench->answered && !asking) return bench->answer;
    }
    return -1;
}

// Gives how many beats were taken before one had to wait for `patience` clocks.
size_t bench_send(Bench *bench, const uint16_t *data, const uint8_t *marks, const uint32_t *times,
                  size_t beats, uint64_t patience) {
    auto &core = bench->core;
    constexpr size_t lanes = decltype(core.p_s__axis__tdata)::bits / 16;
    size_t beat = 0;
    core.p_s__axis__tvalid.set(true);
    for (uint64_t waited = 0; beat < beats && waited < patience;) {
        std::memcpy(core.p_s__axis__tdata.data, data + beat * lanes, 2 * lanes);
        core.p_s__axis__tlast.set(marks[beat] & 1u);
        core.p_s__axis__tuser.set(marks[beat] >> 1u & 3u);
        core.p_time__stamp.set(times[beat]);
        bench->tick();
        beat += bench->took_beat;
        waited = bench->took_beat ? 0 : waited + 1;
    }
    core.p_s__axis__tvalid.set(false);
    return beat;
}

// Each gives the count of what has gathered, and hands it over unless `into` is null.
size_t bench_words(Bench *bench, uint32_t *into) { return drain(bench->words, into); }
size_t bench_line_ends(Bench *bench, uint64_t *into) { return drain(bench->line_ends, into); }
size_t bench_packet_ends(Bench *bench, uint64_t *into) { return drain(bench->packet_ends, into); }
}
