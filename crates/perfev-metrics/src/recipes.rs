//! The metrics that need no tables: the first two levels of top-down for each kind of core, and a
//! few ratios of generic events.

use crate::contents::{EventDefinition, MetricDefinition, Origin, Place};
use crate::cpu::Cpu;
use crate::machine::Machine;

/// The metric that tells how many slots a tree divides.
pub(crate) const ALL_SLOTS: &str = "all_slots";

/// Every node of the recipes: its name, its parent, and what a large share usually means.
#[rustfmt::skip]
const NODES: [(&str, &str, &str); 16] = [
    ("retiring", "", "The pipeline is busy with useful work. To go faster, do less: a better algorithm, or vector instructions."),
    ("heavy_operations", "retiring", "Instructions take several operations or microcode: look for divisions, string instructions, gathers and denormal numbers."),
    ("light_operations", "retiring", "Simple instructions flow well. To go faster, run fewer of them: a better algorithm, or vector instructions."),
    ("bad_speculation", "", "Work is thrown away, mostly after mispredicted branches. Make branches predictable, or do without them."),
    ("branch_mispredicts", "bad_speculation", "Branches are mispredicted. Sort the data, replace branches by arithmetic, or call through fewer pointers."),
    ("machine_clears", "bad_speculation", "The pipeline restarts: look for cache lines that threads share, and for code that modifies itself."),
    ("frontend_bound", "", "The core waits for instructions. The hot code is large or scattered: try LTO, PGO or less inlining."),
    ("fetch_latency", "frontend_bound", "Instructions arrive late, after misses of the instruction cache or TLB, or after jumps. Try PGO or huge pages for code."),
    ("fetch_bandwidth", "frontend_bound", "Instructions are decoded too slowly. Look for loops that are misaligned, full of taken branches, or too large for the cache of decoded operations."),
    ("frontend_memory_bound", "frontend_bound", "Instructions miss the caches or the TLB. The hot code is large or scattered: try LTO or PGO."),
    ("frontend_core_bound", "frontend_bound", "Fetching is held up by branch prediction or by flushes. Look for code that is dense with branches."),
    ("backend_bound", "", "Instructions wait for data or for execution units. Cache misses and long chains of dependencies are the usual causes."),
    ("memory_bound", "backend_bound", "Loads and stores wait for the caches or memory. Make the data smaller, and walk it in order."),
    ("core_bound", "backend_bound", "Instructions wait for one another or for execution units: look for long chains of dependencies, and for divisions."),
    ("resource_bound", "backend_bound", "Queues in the core are full, most often behind loads that miss the caches. Make the data smaller, and walk it in order."),
    ("smt_contention", "", "The core's other hardware thread took the slots. Pin the work to a core of its own."),
];

/// What a large share of this node usually means.
pub(crate) fn meaning(name: &str) -> Option<&'static str> {
    NODES.iter().find(|node| node.0 == name).map(|node| node.2)
}

/// Where a node comes among its siblings, on every CPU.
pub(crate) fn rank(name: &str) -> usize {
    NODES
        .iter()
        .position(|node| node.0 == name)
        .unwrap_or(NODES.len())
}

pub(crate) fn basic() -> Vec<MetricDefinition> {
    #[rustfmt::skip]
    let basic = [
        ("ipc", "instructions / cycles", "", "Instructions per cycle"),
        ("cpi", "cycles / instructions", "", "Cycles per instruction"),
        ("branch_miss_rate", r"100 * branch\-misses / branches", "%", "The share of branches that were mispredicted"),
        ("cache_miss_rate", r"100 * cache\-misses / cache\-references", "%", "The share of cache references that missed"),
        ("cpus_utilized", r"task\-clock / 1000 / duration_time", "CPUs", "How many CPUs were busy, on average"),
    ];
    let metric = |(name, formula, unit, description): (_, &str, &str, &str)| MetricDefinition {
        unit: unit.to_owned(),
        groups: vec!["Basic".to_owned()],
        description: description.to_owned(),
        ..MetricDefinition::new(name, formula, Origin::Recipe)
    };
    basic.map(metric).into()
}

/// Top-down for one kind of core. It is empty where there is none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recipe {
    /// Those that sysfs does not name. Its formulas mean these, whatever a table says.
    pub(crate) events: Vec<EventDefinition>,
    pub(crate) metrics: Vec<MetricDefinition>,
    /// Whether the first level leaves out some of the slots.
    pub(crate) is_partial: bool,
    pmu: String,
}

impl Recipe {
    pub(crate) fn of(machine: &Machine, kind: usize) -> Self {
        let (cpu, pmu) = (&machine.kinds[kind].cpu, &machine.kinds[kind].pmu);
        let has = |alias: &str| machine.has_alias(pmu, alias);
        let mut recipe = Self {
            pmu: pmu.clone(),
            ..Self::default()
        };
        let model = cpu.intel_model().unwrap_or(0);
        if has("slots") && has("topdown-retiring") {
            recipe.intel_metrics_register(model, has("topdown-heavy-ops"));
        } else if has("topdown-retiring") {
            recipe.intel_small_core(model);
        } else if has("topdown-total-slots") && has("topdown-recovery-bubbles") {
            recipe.intel_general_counters(model);
        } else if let Some(zen @ 4..) = cpu.zen().filter(|_| machine.has_pmu(pmu)) {
            recipe.zen(zen);
        } else if let &Cpu::Arm { midr } = cpu {
            let needed = [
                "stall_slot",
                "stall_slot_frontend",
                "stall_slot_backend",
                "op_spec",
            ];
            let width = machine.slots(kind).or(neoverse_width(cpu));
            match width.filter(|_| needed.into_iter().all(has) && has("op_retired")) {
                Some(width) => recipe.arm(cpu, midr, width),
                None if cpu.arm_part() == Some((0x41, 0xd0c)) && has("stall_frontend") => {
                    recipe.neoverse_n1();
                }
                None => {}
            }
        }
        recipe
    }

    fn event(&mut self, name: &str, terms: &[(&str, u64)]) {
        self.events.push(EventDefinition {
            name: name.to_owned(),
            terms: terms
                .iter()
                .map(|&(key, value)| (key.to_owned(), value))
                .collect(),
            ..EventDefinition::default()
        });
    }

    /// An event by its whole `config`.
    fn code(&mut self, name: &str, config: u64) {
        self.event(name, &[("config", config)]);
    }

    /// A node of the tree, or else a part of their formulas.
    fn define(&mut self, name: &str, formula: &str) {
        let mut metric = MetricDefinition::new(name, formula, Origin::Recipe);
        metric.pmu.clone_from(&self.pmu);
        if let Some(&(_, parent, meaning)) = NODES.iter().find(|node| node.0 == name) {
            let level = if parent.is_empty() { 1 } else { 2 };
            (metric.scale, metric.unit) = (100.0, "%".to_owned());
            metric.groups.push(format!("TopdownL{level}"));
            metric.description =
                format!("A share of the pipeline's slots. If it is large: {meaning}");
            metric.place = Some(Place {
                level,
                parent: (level > 1).then(|| parent.to_owned()),
                ..Place::default()
            });
        }
        self.metrics.push(metric);
    }

    /// A node's two children, of which the second is the rest.
    fn halves(&mut self, parent: &str, first: &str, formula: &str, rest: &str) {
        self.define(first, formula);
        self.define(rest, &format!("{parent} - {first}"));
    }

    /// Ice Lake and later large cores, where one register holds the shares.
    fn intel_metrics_register(&mut self, model: u32, has_level_2: bool) {
        let is_sunny_cove = matches!(model, 0x6a | 0x6c | 0x7d | 0x7e | 0x8c | 0x8d | 0x9d | 0xa7);
        let is_golden_cove = matches!(model, 0x8f | 0x97 | 0x9a | 0xb7 | 0xba | 0xbf | 0xcf);
        let is_redwood_cove = matches!(model, 0xaa | 0xac | 0xad | 0xae | 0xb5);
        let drops = is_sunny_cove || is_golden_cove || is_redwood_cove;
        self.code(
            "int_misc.uop_dropping",
            if is_sunny_cove { 0x100d } else { 0x10ad },
        );
        self.code("int_misc.clears_count", 0x0104_010d);
        let dropped = if drops {
            " - int_misc.uop_dropping / slots"
        } else {
            ""
        };
        let cleared = if is_sunny_cove {
            " + 5 * int_misc.clears_count / slots"
        } else {
            ""
        };

        let sum =
            r#""topdown-retiring" + "topdown-bad-spec" + "topdown-fe-bound" + "topdown-be-bound""#;
        let share =
            |event: &str, correction: &str| format!(r#""topdown-{event}" / ({sum}){correction}"#);
        self.define(ALL_SLOTS, "slots");
        self.define("retiring", &share("retiring", ""));
        self.define("frontend_bound", &share("fe-bound", dropped));
        self.define("backend_bound", &share("be-bound", cleared));
        self.define(
            "bad_speculation",
            "1 - retiring - frontend_bound - backend_bound",
        );
        if has_level_2 {
            for (parent, first, event, correction, rest) in [
                (
                    "retiring",
                    "heavy_operations",
                    "heavy-ops",
                    "",
                    "light_operations",
                ),
                (
                    "bad_speculation",
                    "branch_mispredicts",
                    "br-mispredict",
                    "",
                    "machine_clears",
                ),
                (
                    "frontend_bound",
                    "fetch_latency",
                    "fetch-lat",
                    dropped,
                    "fetch_bandwidth",
                ),
                (
                    "backend_bound",
                    "memory_bound",
                    "mem-bound",
                    "",
                    "core_bound",
                ),
            ] {
                self.halves(parent, first, &share(event, correction), rest);
            }
        } else if is_sunny_cove {
            self.intel_estimated_level_2(5, dropped);
        }
    }

    /// Sandy Bridge to Cascade Lake. sysfs gives the scales that make slots of cycles.
    fn intel_general_counters(&mut self, model: u32) {
        let [issued, retired] = [r#""topdown-slots-issued""#, r#""topdown-slots-retired""#];
        let wasted = format!(r#"({issued} - {retired} + "topdown-recovery-bubbles") / all_slots"#);
        self.define(ALL_SLOTS, r#""topdown-total-slots""#);
        self.define("retiring", &format!("{retired} / all_slots"));
        self.define("bad_speculation", &wasted);
        self.define("frontend_bound", r#""topdown-fetch-bubbles" / all_slots"#);
        self.define(
            "backend_bound",
            "1 - retiring - bad_speculation - frontend_bound",
        );
        if matches!(model, 0x4e | 0x55 | 0x5e | 0x8e | 0x9e | 0xa5 | 0xa6) {
            self.intel_estimated_level_2(4, "");
        }
    }

    /// Skylake's and Ice Lake's second level, which divides the first by ratios of other events.
    fn intel_estimated_level_2(&mut self, width: u64, dropped: &str) {
        for (name, config) in [
            (
                "idq_uops_not_delivered.cycles_0_uops_deliv.core",
                width << 24 | 0x019c,
            ),
            ("br_misp_retired.all_branches", 0x00c5),
            ("machine_clears.count", 0x0104_01c3),
            ("cycle_activity.stalls_mem_any", 0x1400_14a3),
            ("cycle_activity.stalls_total", 0x0400_04a3),
            ("exe_activity.1_ports_util", 0x02a6),
            ("exe_activity.2_ports_util", 0x04a6),
            (
                "exe_activity.bound_on_stores",
                if width == 5 { 0x0200_40a6 } else { 0x40a6 },
            ),
        ] {
            self.code(name, config);
        }
        let late = "idq_uops_not_delivered.cycles_0_uops_deliv.core";
        let late = format!("{width} * {late} / all_slots{dropped}");
        self.halves("frontend_bound", "fetch_latency", &late, "fetch_bandwidth");
        let misses = "bad_speculation * d_ratio(br_misp_retired.all_branches, \
                      br_misp_retired.all_branches + machine_clears.count)";
        self.halves(
            "bad_speculation",
            "branch_mispredicts",
            misses,
            "machine_clears",
        );
        let memory = "backend_bound * (cycle_activity.stalls_mem_any + exe_activity.bound_on_stores) \
                      / (cycle_activity.stalls_total + exe_activity.1_ports_util \
                      + retiring * exe_activity.2_ports_util + exe_activity.bound_on_stores)";
        self.halves("backend_bound", "memory_bound", memory, "core_bound");
    }

    /// Tremont and later small cores, where the four shares are ordinary events.
    fn intel_small_core(&mut self, model: u32) {
        let width = match model {
            0x97 | 0x9a | 0xb7 | 0xba | 0xbe | 0xbf => Some(5),
            0xaa | 0xac | 0xaf | 0xb5 | 0xb6 => Some(6),
            0xc5 | 0xc6 if self.pmu == "cpu_lowpower" => Some(6),
            0xbd | 0xc5 | 0xc6 => Some(8),
            _ => None,
        };
        let sum =
            r#""topdown-retiring" + "topdown-bad-spec" + "topdown-fe-bound" + "topdown-be-bound""#;
        self.define(
            ALL_SLOTS,
            &width.map_or(sum.to_owned(), |width| format!("{width} * cycles")),
        );
        self.define("retiring", r#""topdown-retiring" / all_slots"#);
        self.define("frontend_bound", r#""topdown-fe-bound" / all_slots"#);
        self.define("backend_bound", r#""topdown-be-bound" / all_slots"#);
        let wasted = match width {
            Some(5) => "1 - retiring - frontend_bound - backend_bound",
            _ => r#""topdown-bad-spec" / all_slots"#,
        };
        self.define("bad_speculation", wasted);
        let is_tremont = matches!(model, 0x86 | 0x96 | 0x9c);
        if is_tremont {
            return;
        }
        for (name, event, config) in [
            ("fetch_latency", "topdown_fe_bound.frontend_latency", 0x7271),
            (
                "fetch_bandwidth",
                "topdown_fe_bound.frontend_bandwidth",
                0x8d71,
            ),
            (
                "branch_mispredicts",
                "topdown_bad_speculation.mispredict",
                0x0473,
            ),
            (
                "machine_clears",
                "topdown_bad_speculation.machine_clears",
                0x0373,
            ),
            ("core_bound", "topdown_be_bound.alloc_restrictions", 0x0174),
        ] {
            self.code(event, config);
            self.define(name, &format!("{event} / all_slots"));
        }
        self.define("resource_bound", "backend_bound - core_bound");
    }

    fn zen(&mut self, generation: u32) {
        let width = if generation == 4 { 6 } else { 8 };
        let (resyncs, mask) = if generation == 4 {
            (0x96, 0)
        } else {
            (0x9f, 1)
        };
        for (name, event, umask) in [
            ("ls_not_halted_cyc", 0x76, 0),
            ("ex_ret_ops", 0xc1, 0),
            ("de_src_op_disp.all", 0xaa, 0x07),
            ("de_no_dispatch_per_slot.no_ops_from_frontend", 0x1a0, 0x01),
            ("de_no_dispatch_per_slot.backend_stalls", 0x1a0, 0x1e),
            ("de_no_dispatch_per_slot.smt_contention", 0x1a0, 0x60),
            ("ex_no_retire.load_not_complete", 0xd6, 0xa2),
            ("ex_no_retire.not_complete", 0xd6, 0x02),
            ("ex_ret_ucode_ops", 0x1c2, 0),
            ("ex_ret_brn_misp", 0xc3, 0),
            ("resyncs", resyncs, mask),
        ] {
            self.event(name, &[("event", event), ("umask", umask)]);
        }
        let idle = |cause: &str| format!("de_no_dispatch_per_slot.{cause} / all_slots");
        self.define(ALL_SLOTS, &format!("{width} * ls_not_halted_cyc"));
        self.define("retiring", "ex_ret_ops / all_slots");
        self.define(
            "bad_speculation",
            "(de_src_op_disp.all - ex_ret_ops) / all_slots",
        );
        self.define("frontend_bound", &idle("no_ops_from_frontend"));
        self.define("backend_bound", &idle("backend_stalls"));
        self.define("smt_contention", &idle("smt_contention"));

        let microcode = "retiring * d_ratio(ex_ret_ucode_ops, ex_ret_ops)";
        self.halves(
            "retiring",
            "heavy_operations",
            microcode,
            "light_operations",
        );
        let misses = "bad_speculation * d_ratio(ex_ret_brn_misp, ex_ret_brn_misp + resyncs)";
        self.halves(
            "bad_speculation",
            "branch_mispredicts",
            misses,
            "machine_clears",
        );
        let empty = format!("de_no_dispatch_per_slot.no_ops_from_frontend@cmask={width}@");
        let late = format!("{width} * {empty} / all_slots");
        self.halves("frontend_bound", "fetch_latency", &late, "fetch_bandwidth");
        let memory =
            "backend_bound * d_ratio(ex_no_retire.load_not_complete, ex_no_retire.not_complete)";
        self.halves("backend_bound", "memory_bound", memory, "core_bound");
    }

    fn arm(&mut self, cpu: &Cpu, midr: u32, width: u64) {
        self.code("br_mis_pred", 0x10);
        self.code("stall_frontend_membound", 0x8158);
        self.code("stall_frontend_flush", 0x8162);
        self.code("stall_backend_membound", 0x8164);
        // The slots that the frontend and the backend lose to mispredicted branches.
        let misses = "br_mis_pred / cpu_cycles";
        let (frontend, backend, has_level_2) = match cpu.arm_part() {
            Some((0x41, 0xd40)) => (format!("4 * {misses}"), "0".to_owned(), false),
            Some((0x41 | 0x6d, 0xd49) | (0x41, 0xd4f)) => {
                (misses.to_owned(), format!("3 * {misses}"), false)
            }
            Some((0x41, 0xd83 | 0xd84 | 0xd8e)) => (
                "stall_frontend_flush / cpu_cycles".to_owned(),
                "0".to_owned(),
                true,
            ),
            _ => ("0".to_owned(), "0".to_owned(), false),
        };
        // Early N2s count one stalled frontend slot too many in each cycle.
        let excess = match cpu.arm_part() {
            Some((0x41, 0xd49)) if midr & 0x00f0_000f < 3 => " - cpu_cycles",
            Some((0x6d, 0xd49)) => " - cpu_cycles",
            _ => "",
        };
        let issued = format!("(1 - (stall_slot{excess}) / all_slots)");
        self.define(ALL_SLOTS, &format!("{width} * cpu_cycles"));
        self.define("retiring", &format!("op_retired / op_spec * {issued}"));
        let wasted = format!("(1 - op_retired / op_spec) * {issued} + {frontend} + {backend}");
        self.define("bad_speculation", &wasted);
        let stalled = format!("(stall_slot_frontend{excess}) / all_slots - {frontend}");
        self.define("frontend_bound", &stalled);
        self.define(
            "backend_bound",
            &format!("stall_slot_backend / all_slots - {backend}"),
        );
        if has_level_2 {
            let part = |end| format!("{end}_bound * d_ratio(stall_{end}_membound, stall_{end})");
            let (first, rest) = ("frontend_memory_bound", "frontend_core_bound");
            self.halves("frontend_bound", first, &part("frontend"), rest);
            self.halves(
                "backend_bound",
                "memory_bound",
                &part("backend"),
                "core_bound",
            );
        }
    }

    /// It counts stalled cycles, and no slots.
    fn neoverse_n1(&mut self) {
        self.is_partial = true;
        self.define(ALL_SLOTS, "cpu_cycles");
        self.define("frontend_bound", "stall_frontend / cpu_cycles");
        self.define("backend_bound", "stall_backend / cpu_cycles");
    }
}

/// For kernels that do not tell it.
fn neoverse_width(cpu: &Cpu) -> Option<u64> {
    match cpu.arm_part()? {
        (0x41 | 0x6d, 0xd49) | (0x41, 0xd8e) => Some(5),
        (0x41, 0xd40 | 0xd4f) => Some(8),
        (0x41, 0xd83 | 0xd84) => Some(10),
        _ => None,
    }
}
