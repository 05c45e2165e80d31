/*
 * A model of Intel's and AMD's core PMU, enough for Linux's drivers.
 *
 * "-cpu ...,pmu=on" enables it; the CPU's family and model choose the PMU.
 * Only instructions are really counted.  Every other event advances at a fixed
 * rate per instruction (see event_rate), so a count tells what was programmed.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/main-loop.h"
#include "cpu.h"
#include "exec/helper-proto.h"
#include "hw/boards.h"
#include "hw/i386/apic.h"
#include "tcg/helper-tcg.h"

/* Counters are 48.16 fixed point, so they overflow when the uint64_t wraps. */
#define FRACTION 16
#define GENERAL 8
#define COUNTERS (GENERAL + 4)
#define SLOTS (GENERAL + 3)
#define LBR_DEPTH 32
#define BIT64(n) (1ULL << (n))
#define STATUS_LBR_FROZEN BIT64(58)
#define STATUS_PEBS BIT64(62)

/*
 * In 255ths of the slots, from the low byte: retiring, bad speculation, front
 * end, back end; heavy operations, mispredicts, fetch latency, memory bound.
 */
#define METRICS 0x44220f0366551133ULL

typedef struct {
    int family, model;
    uint32_t leaf_a[4];
    uint64_t capabilities;
    bool amd, amd_v2, hybrid, pebs, arch_lbr;
} Model;

static const Model models[] = {
    /* Skylake, without its older PEBS format */
    { 6, 0x5e, { 0x07300404, 0, 0, 0x0603 }, 0x3005 },
    /* Ice Lake, Sapphire Rapids, Alder Lake */
    { 6, 0x7e, { 0x08300805, 0, 0xf, 0x8604 }, 0xf4c5, .pebs = true },
    { 6, 0x8f, { 0x08300805, 0, 0xf, 0x8604 }, 0xf4ff, .pebs = true,
      .arch_lbr = true },
    { 6, 0x97, { 0x07300605, 0, 0x7, 0x8603 }, 0xf4ff, .pebs = true,
      .arch_lbr = true, .hybrid = true },
    /* Zen 2, Zen 4 */
    { 0x17, 0x31, .amd = true },
    { 0x19, 0x11, .amd = true, .amd_v2 = true },
};

typedef struct LabPmu {
    const Model *model;
    bool atom;
    uint64_t seen[2];
    uint64_t count[COUNTERS], select[GENERAL], fixed_control;
    uint64_t enabled, status;
    uint64_t ds_area, pebs_enabled, pebs_config, pebs_armed, extra[4];
    uint64_t debug_control, lbr_control, lbr_top, lbr[LBR_DEPTH][3];
} LabPmu;

/*
 * Makes the model wrong on purpose, so that checks can be shown to fail.  Any
 * program sets it, for every CPU, as the subleaf of this CPUID leaf.
 */
#define FAULT_LEAF 0x4c414221
static enum {
    NO_FAULT,
    LOSE_EVENTS,                /* one in eight */
    LOSE_ON_ATOMS,              /* likewise, on one kind of core */
    HALVE_USER_READS,           /* the kernel's reads stay right */
    DROP_INTERRUPTS,
} fault;

static LabPmu *pmu_of(CPUX86State *env)
{
    if (!env->pmu) {
        uint32_t v = env->cpuid_version;
        int family = (v >> 8 & 0xf) + (v >> 20 & 0xff);
        int model = (v >> 4 & 0xf) | (v >> 12 & 0xf0);
        LabPmu *p = env->pmu = g_new0(LabPmu, 1);

        for (int i = 0; i < ARRAY_SIZE(models); i++) {
            const Model *m = &models[i];

            if (env_archcpu(env)->enable_pmu &&
                m->family == family && m->model == model) {
                p->model = m;
                p->enabled = m->amd_v2 ? 0 : 0xff;
                /* The upper half of a hybrid's CPUs are Atoms. */
                p->atom = m->hybrid && 2 * env_cpu(env)->cpu_index >=
                                       current_machine->smp.cpus;
            }
        }
    }
    return env->pmu->model ? env->pmu : NULL;
}

/* The counter's bit in the global registers. */
static uint64_t bit_of(int i)
{
    return BIT64(i < GENERAL ? i : 32 + i - GENERAL);
}

/*
 * An event's code: event | umask << 8 | AMD's high event bits << 16.  The
 * counter mask, in bits 24 to 31, matters only where a table below names it.
 */
#define CMASK(n) ((n) << 24)
#define PER_INSTRUCTION(n) ((uint32_t)((n) * (1 << FRACTION)))

typedef struct {
    uint32_t code, rate;
} Rate;

/* 12 slots: 25% retiring, 6.25% bad, 25% front, 37.5% back, 6.25% SMT. */
static const Rate amd_rates[] = {
    { 0x00076, PER_INSTRUCTION(2) },                /* cycles */
    { 0x000c1, PER_INSTRUCTION(3) },                /* retired ops */
    { 0x007aa, PER_INSTRUCTION(3.75) },             /* dispatched ops */
    { 0x101a0 | CMASK(6), PER_INSTRUCTION(0.375) }, /* cycles without any */
    { 0x101a0, PER_INSTRUCTION(3) },                /* front end */
    { 0x11ea0, PER_INSTRUCTION(4.5) },              /* back end */
    { 0x160a0, PER_INSTRUCTION(0.75) },             /* the other thread */
    { 0x002d6, PER_INSTRUCTION(0.5) },              /* cycles not complete */
    { 0x0a2d6, PER_INSTRUCTION(0.375) },            /* those, on a load */
    { 0x100c2, PER_INSTRUCTION(0.375) },            /* microcoded ops */
    { 0x000c3, PER_INSTRUCTION(3. / 64) },          /* mispredicts */
    { 0x00096, PER_INSTRUCTION(1. / 64) },          /* resyncs */
    { }
};

/* 20 slots: 15% retiring, 10% bad, 30% front, 45% back. */
static const Rate atom_rates[] = {
    { 0x003c, PER_INSTRUCTION(4) },                 /* cycles */
    { 0x013c, PER_INSTRUCTION(3) },                 /* reference cycles */
    { 0x00c2, PER_INSTRUCTION(3) },                 /* retiring */
    { 0x0073, PER_INSTRUCTION(2) },                 /* bad speculation */
    { 0x0473, PER_INSTRUCTION(1.5) },               /* mispredicts */
    { 0x0373, PER_INSTRUCTION(0.5) },               /* machine clears */
    { 0x0071, PER_INSTRUCTION(6) },                 /* front end */
    { 0x7271, PER_INSTRUCTION(4) },                 /* its latency */
    { 0x8d71, PER_INSTRUCTION(2) },                 /* its bandwidth */
    { 0x0074, PER_INSTRUCTION(9) },                 /* back end */
    { 0x0174, PER_INSTRUCTION(3) },                 /* core bound */
    { }
};

/* Intel's big cores.  Skylake has 8 slots. */
static const Rate core_rates[] = {
    { 0x003c, PER_INSTRUCTION(2) },                 /* cycles */
    { 0x013c, PER_INSTRUCTION(3) },                 /* reference cycles */
    { 0x01a4, PER_INSTRUCTION(10) },                /* slots, from Ice Lake */
    { 0x100d, PER_INSTRUCTION(1. / 128) },          /* dropped ops */
    { 0x10ad, PER_INSTRUCTION(1. / 128) },          /* likewise, Golden Cove */
    { 0x02c2, PER_INSTRUCTION(2) },                 /* retired slots */
    { 0x010e, PER_INSTRUCTION(2.25) },              /* issued slots */
    { 0x019c | CMASK(4), PER_INSTRUCTION(0.375) },  /* cycles without ops */
    { 0x019c | CMASK(5), PER_INSTRUCTION(0.375) },  /* likewise, Ice Lake */
    { 0x019c, PER_INSTRUCTION(2) },                 /* fetch bubbles */
    { 0x04a3, PER_INSTRUCTION(0.75) },              /* stalls */
    { 0x14a3, PER_INSTRUCTION(0.5) },               /* those, on memory */
    { 0x40a6, PER_INSTRUCTION(0.125) },             /* bound on stores */
    { 0x02a6, PER_INSTRUCTION(0.125) },             /* one port in use */
    { 0x04a6, PER_INSTRUCTION(0.25) },              /* two ports */
    { }
};

/* Events in 65,536 instructions.  An event without a rate gives its code. */
static uint64_t event_rate(LabPmu *p, uint64_t select)
{
    const Rate *r = p->model->amd ? amd_rates :
                    p->atom ? atom_rates : core_rates;
    uint32_t high = p->model->amd ? extract64(select, 32, 4) : 0;
    uint32_t code = high << 16 | (uint16_t)select;

    for (; r->code; r++) {
        if (r->code == code || r->code == (code | (select & CMASK(0xffu)))) {
            return r->rate;
        }
    }
    return code == 0x00c0 ? PER_INSTRUCTION(1) : code;
}

static uint64_t rate(LabPmu *p, int i, bool user)
{
    static const uint16_t fixed[] = { 0x00c0, 0x003c, 0x013c, 0x01a4 };
    bool loses = fault == LOSE_EVENTS || (fault == LOSE_ON_ATOMS && p->atom);
    uint64_t select, r;
    bool on;

    if (i >= GENERAL) {
        select = fixed[i - GENERAL];
        on = p->fixed_control & BIT64(4 * (i - GENERAL) + user);
    } else {
        bool guest_only = p->model->amd && (p->select[i] >> 40 & 3) == 1;

        select = p->select[i];
        on = select & BIT64(22) && select & BIT64(user ? 16 : 17) &&
             !guest_only;
    }
    r = on && p->enabled & bit_of(i) ? event_rate(p, select) : 0;
    return loses ? r - r / 8 : r;
}

static void interrupt(CPUX86State *env, LabPmu *p)
{
    CPUState *cs = env_cpu(env);
    uint32_t can_do_io = cs->can_do_io;

    if (fault == DROP_INTERRUPTS) {
        return;
    }
    if (p->debug_control & BIT64(11)) {
        p->status |= STATUS_LBR_FROZEN;
    }
    cs->can_do_io = 1;          /* or -icount aborts */
    qemu_mutex_lock_iothread();
    apic_deliver_pmi(env_archcpu(env)->apic_state, !p->model->amd);
    qemu_mutex_unlock_iothread();
    cs->can_do_io = can_do_io;
}

/* Brings the counters up to date. */
static void advance(CPUX86State *env, LabPmu *p)
{
    uint64_t kernel = env->pmu_insns[0] - p->seen[0];
    uint64_t user = env->pmu_insns[1] - p->seen[1];

    memcpy(p->seen, env->pmu_insns, sizeof(p->seen));
    for (int i = 0; i < COUNTERS; i++) {
        uint64_t step = kernel * rate(p, i, false) + user * rate(p, i, true);

        p->count[i] += step;
        if (p->count[i] >= step) {
            continue;
        } else if (p->pebs_enabled & bit_of(i)) {
            p->pebs_armed |= bit_of(i);
            continue;
        }
        p->status |= bit_of(i);
        if (i < GENERAL ? p->select[i] & BIT64(20)
                        : p->fixed_control & BIT64(4 * (i - GENERAL) + 3)) {
            interrupt(env, p);
        }
    }
}

static bool lbr_is_on(LabPmu *p)
{
    return (p->model->arch_lbr ? p->lbr_control : p->debug_control) & 1 &&
           !(p->status & STATUS_LBR_FROZEN);
}

/* Asks for a tick no later than the next overflow. */
static void schedule(CPUX86State *env, LabPmu *p)
{
    uint64_t distance = p->pebs_armed || lbr_is_on(p) ? 0 : BIT64(60);

    for (int i = 0; i < COUNTERS; i++) {
        uint64_t r = MAX(rate(p, i, false), rate(p, i, true));

        if (r) {
            distance = MIN(distance, MIN(~p->count[i] / r, BIT64(60)) + 1);
        }
    }
    env->pmu_deadline = p->seen[0] + p->seen[1] + distance;
}

static uint64_t *lbr_entry(LabPmu *p, int age)
{
    return p->lbr[(p->lbr_top - age) % LBR_DEPTH];
}

/* Logs the near branch that ended the last block, if it was taken. */
void x86_pmu_end_branch(CPUX86State *env)
{
    /* By kind: the bit in LBR_SELECT, the bit in LBR_CTL, the logged type. */
    static const uint8_t kinds[][3] = {
        [PMU_JCC] = { 2, 16, 0 }, [PMU_RET] = { 5, 21, 5 },
        [PMU_JMP] = { 7, 17, 2 }, [PMU_JMP_INDIRECT] = { 6, 18, 1 },
        [PMU_CALL] = { 3, 19, 4 }, [PMU_CALL_INDIRECT] = { 4, 20, 3 },
    };
    LabPmu *p = pmu_of(env);
    int kind = env->pmu_branch[2];
    bool user = env->hflags & HF_CPL_MASK, arch;
    uint64_t c, *entry;

    env->pmu_branch[2] = 0;
    if (!p || !kind || !lbr_is_on(p) ||
        (kind == PMU_JCC && env->eip == env->pmu_branch[1])) {
        return;
    }
    arch = p->model->arch_lbr;
    c = p->lbr_control;
    if (arch ? !(c >> (1 + user) & c >> kinds[kind][1] & 1)
             : (c >> user | c >> kinds[kind][0]) & 1) {
        return;
    }
    if (kind == PMU_RET && c & BIT64(arch ? 3 : 9)) {   /* call-stack mode */
        memset(lbr_entry(p, 0), 0, sizeof(p->lbr[0]));
        p->lbr_top = (p->lbr_top - 1) % LBR_DEPTH;
        return;
    }
    p->lbr_top = (p->lbr_top + 1) % LBR_DEPTH;
    entry = lbr_entry(p, 0);
    entry[0] = env->pmu_branch[0];
    entry[1] = env->eip;
    /* Always predicted, and always 5 cycles. */
    entry[2] = 5 | (arch ? BIT64(60) | (uint64_t)kinds[kind][2] << 56 : 0);
}

/* Writes an adaptive PEBS record (format 4) and reloads the counter. */
static void write_pebs(CPUX86State *env, LabPmu *p, int i)
{
    enum { INDEX = 5, MAXIMUM, THRESHOLD, RESET };
    CPUState *cs = env_cpu(env);
    uint64_t ds[RESET + COUNTERS], record[160], *r = record + 4;
    uint64_t config = p->pebs_config, size, reload;
    uint32_t can_do_io = cs->can_do_io;

    if (cpu_memory_rw_debug(cs, p->ds_area, ds, sizeof(ds), false)) {
        return;
    }
    if (config & 1) {           /* an invented L1 hit on the stack */
        *r++ = env->regs[R_ESP];
        *r++ = 1;
        *r++ = p->model->arch_lbr && !p->atom ? 42ULL << 32 | 7 : 42;
        *r++ = 0;
    }
    if (config & 2) {
        *r++ = cpu_compute_eflags(env);
        *r++ = env->eip;
        r = mempcpy(r, env->regs, 16 * 8);
    }
    for (int x = 0; config & 4 && x < 16; x++) {
        r = mempcpy(r, &env->xmm_regs[x], 16);
    }
    for (int x = 0; config & 8 && x <= (config >> 24) % LBR_DEPTH; x++) {
        r = mempcpy(r, lbr_entry(p, x), 24);
    }
    size = (r - record) * 8;
    record[0] = size << 48 | config;
    record[1] = env->eip;
    record[2] = bit_of(i);
    cs->can_do_io = 1;
    record[3] = cpu_get_tsc(env) + env->tsc_offset;
    cs->can_do_io = can_do_io;

    if (ds[INDEX] + size <= ds[MAXIMUM]) {
        cpu_memory_rw_debug(cs, ds[INDEX], record, size, true);
        ds[INDEX] += size;
        cpu_memory_rw_debug(cs, p->ds_area + 8 * INDEX, &ds[INDEX], 8, true);
    }
    /* Keep the skid, so that totals stay exact. */
    reload = ds[RESET + i] << FRACTION;
    p->count[i] = MAX(reload, reload + p->count[i]);
    if (ds[INDEX] >= ds[THRESHOLD]) {
        p->status |= STATUS_PEBS;
        interrupt(env, p);
    }
}

/* Runs at the start of a translation block once the deadline has passed. */
void helper_pmu_tick(CPUX86State *env)
{
    LabPmu *p = pmu_of(env);

    if (!p) {
        env->pmu_deadline = UINT64_MAX;
        return;
    }
    x86_pmu_end_branch(env);
    advance(env, p);
    for (int i = 0; p->pebs_armed && i < COUNTERS; i++) {
        if (p->pebs_armed & p->pebs_enabled & bit_of(i) &&
            rate(p, i, env->hflags & HF_CPL_MASK)) {
            p->pebs_armed &= ~bit_of(i);
            write_pebs(env, p, i);
        }
    }
    schedule(env, p);
}

void x86_pmu_cpuid(CPUX86State *env, uint32_t leaf, uint32_t subleaf)
{
    LabPmu *p = pmu_of(env);
    const Model *m = p ? p->model : NULL;
    target_ulong *r = env->regs;

    if (!m) {
        return;
    } else if (leaf == FAULT_LEAF) {
        advance(env, p);
        fault = subleaf;
        schedule(env, p);
    } else if (m->amd) {
        if (leaf == 0x80000001) {
            r[R_ECX] |= CPUID_EXT3_PERFCORE;
        } else if (leaf == 0x80000022 && m->amd_v2) {
            r[R_EAX] = 1;
            r[R_EBX] = 6;
        }
    } else if (leaf == 1) {
        r[R_ECX] |= CPUID_EXT_PDCM | (m->pebs ? CPUID_EXT_DTES64 : 0);
        r[R_EDX] |= m->pebs ? CPUID_DTS : 0;
    } else if (leaf == 7 && subleaf == 0) {
        r[R_EDX] |= m->hybrid << 15 | m->arch_lbr << 19;
    } else if (leaf == 0xa) {
        r[R_EAX] = m->leaf_a[0];
        r[R_EBX] = m->leaf_a[1];
        r[R_ECX] = m->leaf_a[2];
        r[R_EDX] = m->leaf_a[3];
    } else if (leaf == 0x1a && m->hybrid) {
        r[R_EAX] = p->atom ? 0x20000001 : 0x40000001;
    } else if (leaf == 0x1c && m->arch_lbr) {
        r[R_EAX] = 0xb;
        r[R_EBX] = r[R_ECX] = 7;
    }
}

#define IN(base, n) (msr >= (base) && msr < (base) + (n))

/* The counter that an MSR names, or -1. */
static int counter_at(LabPmu *p, uint32_t msr)
{
    if (p->model->amd) {
        return IN(0xc0010200, 12) && msr & 1 ? (msr & 0xf) / 2 : -1;
    }
    return IN(0xc1, GENERAL) || IN(0x4c1, GENERAL) ? (msr & 0xf) - 1 :
           IN(0x309, 4) ? GENERAL + msr - 0x309 : -1;
}

/* The MSRs that read back what was written. */
static uint64_t *register_at(LabPmu *p, uint32_t msr)
{
    int n = msr % LBR_DEPTH;

    if (p->model->amd) {
        return IN(0xc0010200, 12) ? &p->select[(msr & 0xf) / 2] :
               msr == 0xc0000301 ? &p->enabled : NULL;
    }
    switch (msr) {
    case 0x186 ... 0x18d: return &p->select[msr - 0x186];
    case 0x1a6 ... 0x1a7: return &p->extra[msr - 0x1a6];
    case 0x3f6 ... 0x3f7: return &p->extra[msr - 0x3f4];
    case 0x38d: return &p->fixed_control;
    case 0x38f: return &p->enabled;
    case 0x3f1: return &p->pebs_enabled;
    case 0x3f2: return &p->pebs_config;
    case 0x600: return &p->ds_area;
    case 0x1d9: return &p->debug_control;
    case 0x1c9: return &p->lbr_top;
    case 0x1c8: case 0x14ce: return &p->lbr_control;
    case 0x680 ... 0x69f: return &p->lbr[n][0];
    case 0x6c0 ... 0x6df: return &p->lbr[n][1];
    case 0xdc0 ... 0xddf: return &p->lbr[n][2];
    case 0x1500 ... 0x151f: return &lbr_entry(p, n)[0];
    case 0x1600 ... 0x161f: return &lbr_entry(p, n)[1];
    case 0x1200 ... 0x121f: return &lbr_entry(p, n)[2];
    }
    return NULL;
}

static uint64_t read_counter(CPUX86State *env, LabPmu *p, int i)
{
    advance(env, p);
    return p->count[i] >> FRACTION;
}

bool x86_pmu_rdmsr(CPUX86State *env, uint32_t msr, uint64_t *val)
{
    LabPmu *p = pmu_of(env);

    if (!p) {
        return false;
    } else if (counter_at(p, msr) >= 0) {
        *val = read_counter(env, p, counter_at(p, msr));
    } else if (register_at(p, msr)) {
        *val = *register_at(p, msr);
    } else if (msr == 0x38e || msr == 0xc0000300) {
        advance(env, p);
        *val = p->status;
    } else if (msr == 0x329) {
        *val = read_counter(env, p, SLOTS) ? METRICS : 0;
    } else if (msr == 0x345) {
        /* Linux 7.3 asks each kind of core whether it has PERF_METRICS. */
        *val = p->model->capabilities & ~(p->atom ? BIT64(15) : 0);
    } else if (msr == MSR_IA32_MISC_ENABLE) {
        /* A PMU, but no branch trace store. */
        *val = env->msr_ia32_misc_enable | BIT64(7) | BIT64(11);
    } else {
        return false;
    }
    return true;
}

bool x86_pmu_wrmsr(CPUX86State *env, uint32_t msr, uint64_t val)
{
    LabPmu *p = pmu_of(env);
    int i = p ? counter_at(p, msr) : -1;
    bool clears = msr == 0x390 || msr == 0xc0000302;

    if (!p || (i < 0 && !register_at(p, msr) && !clears && msr != 0x14cf)) {
        return false;
    }
    advance(env, p);
    if (i >= 0) {
        val = IN(0xc1, GENERAL) ? (int32_t)val : val;
        p->count[i] = deposit64(p->count[i], FRACTION, 48, val);
        p->pebs_armed &= ~bit_of(i);
    } else if (clears) {
        p->status &= ~val;
    } else if (msr == 0x14cf) {
        memset(p->lbr, 0, sizeof(p->lbr));
    } else {
        *register_at(p, msr) = val;
    }
    env->pmu_branch[2] = 0;
    schedule(env, p);
    return true;
}

bool x86_pmu_rdpmc(CPUX86State *env, uint32_t index, uint64_t *val)
{
    LabPmu *p = pmu_of(env);
    bool big = p && !p->model->amd && !p->atom;
    bool modern = big && (p->model->leaf_a[0] & 0xff) >= 5;

    if (!p) {
        return false;
    } else if (index < (modern ? 8 : big ? 4 : 6)) {
        *val = read_counter(env, p, index);
    } else if (!p->model->amd && index - (1U << 30) < 3 + modern) {
        *val = read_counter(env, p, GENERAL + (index & 3));
    } else if (modern && index == 1U << 29) {
        *val = read_counter(env, p, SLOTS) ? METRICS : 0;
    } else {
        return false;
    }
    if (fault == HALVE_USER_READS && env->hflags & HF_CPL_MASK) {
        *val /= 2;
    }
    return true;
}
