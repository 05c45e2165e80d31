//! Callers that are not in a sample's call chain.

use perfev_profile::{Options, Profile};
use perfev_record::encode::{Encoder, SampleFields};
use perfev_record::{
    Arch, Branch, Context, CpuMode, Endian, RegisterAbi, SampleBranchFlag, SampleFlag,
};
use perfev_testkit::{Need, require};

use crate::support::{Library, Recording, attr, folded, function, with_functions};

fn stack(profile: &Profile) -> String {
    let [line] = &folded(&profile.view(0))[..] else {
        panic!("not one stack");
    };
    line.rsplit_once(' ')
        .unwrap()
        .0
        .split_once(';')
        .unwrap()
        .1
        .to_owned()
}

fn with_branches(kind: SampleBranchFlag, chain: &[u64], calls: &[u64]) -> String {
    let (mut recording, _root) = with_functions(Options::new(), &["leaf", "middle", "main"]);
    let attr = attr(SampleFlag::BRANCH_STACK).branch_sample_type(kind);
    recording.layout = attr.layout(Endian::NATIVE).unwrap();
    let calls = Vec::from_iter(
        calls
            .iter()
            .map(|&from| Branch::new(from, function(0), 0, None)),
    );
    let sample = SampleFields::new()
        .ip(function(0))
        .callchain(chain)
        .branch_stack(&calls);
    stack(&recording.put(|to| to.sample(&sample)).finish())
}

#[test]
fn a_branch_stack_of_calls_gives_the_callers() {
    let calls = SampleBranchFlag::USER | SampleBranchFlag::CALL_STACK;
    // The first is its function's first instruction, which is no return address.
    let callers = [function(1) - 8, function(2)];
    let (leaf, by_frame_pointers) = (function(0), function(2));
    for chain in [
        &[][..],
        &[Context::USER.0, leaf],
        &[Context::USER.0, leaf, by_frame_pointers],
    ] {
        assert_eq!(with_branches(calls, chain, &callers), "main;middle;leaf");
    }
    let chain = [Context::USER.0, leaf];
    assert!(with_branches(calls, &chain, &[function(1); 32]).starts_with("[cut];middle;"));
    let history = SampleBranchFlag::USER | SampleBranchFlag::ANY;
    assert_eq!(with_branches(history, &chain, &callers), "leaf");
}

#[test]
fn without_callers_a_stack_is_its_innermost_frame() {
    let (mut recording, _root) = with_functions(Options::new().callers(false), &["leaf", "main"]);
    let chain = [Context::USER.0, function(0), function(1)];
    let sample = SampleFields::new().ip(function(0)).callchain(&chain);
    assert_eq!(
        stack(&recording.put(|to| to.sample(&sample)).finish()),
        "leaf"
    );
}

/// Labels mark where each is sampled, or returned to.
const AARCH64: &str = r#"
    #define MARK(name) __asm__ volatile(#name ": nop")
    #define FUNCTION static __attribute__((noinline, used)) void
    FUNCTION leaf(void) { MARK(in_leaf); }
    FUNCTION middle(void) { leaf(); MARK(in_middle); }
    FUNCTION outer(void) { middle(); MARK(in_outer); }
    FUNCTION spawn(void) { __asm__ volatile("mov x8, #220; svc #0; cloned: nop"); }
"#;

fn on_aarch64(
    library: &Library,
    (fields, mask): (SampleFlag, u64),
    sample: &SampleFields<'_>,
) -> String {
    let mut recording = Recording::new(Options::new().arch(Some(Arch::Aarch64)));
    let attr = attr(SampleFlag::REGS_USER | fields).sample_regs_user(mask);
    recording.layout = attr.layout(Endian::NATIVE).unwrap();
    recording.map(0, 0x10_0000, 0, library.path.to_str().unwrap());
    stack(
        &recording
            .put(|to: &mut Encoder<'_>| to.cpu_mode(CpuMode::USER).sample(sample))
            .finish(),
    )
}

#[test]
fn on_aarch64_the_link_register_gives_the_caller_of_a_leaf_without_a_frame() {
    require!(Need::Tool("aarch64-linux-gnu-gcc"));
    let library = Library::build("aarch64-linux-gnu-gcc", AARCH64);
    let [leaf, middle, outer] = ["in_leaf", "in_middle", "in_outer"].map(|at| library.offset(at));
    // After the call, the register still points into `middle` itself.
    for (ip, expected) in [(leaf, "outer;middle;leaf"), (middle, "outer;middle")] {
        let (chain, lr) = ([Context::USER.0, ip, outer], [middle]);
        let sample = SampleFields::new()
            .ip(ip)
            .callchain(&chain)
            .regs_user(RegisterAbi::BITS_64, &lr);
        assert_eq!(
            on_aarch64(&library, (SampleFlag::empty(), 1 << 30), &sample),
            expected
        );
    }
}

#[test]
fn on_aarch64_a_new_thread_is_not_given_its_parents_caller() {
    require!(Need::Tool("aarch64-linux-gnu-gcc"));
    let library = Library::build("aarch64-linux-gnu-gcc", AARCH64);
    let ip = library.offset("cloned");
    let registers = [1 << 40, library.offset("in_middle"), 1 << 30, ip];
    let sample = SampleFields::new()
        .ip(ip)
        .regs_user(RegisterAbi::BITS_64, &registers)
        .stack_user(&[0; 64]);
    assert_eq!(
        on_aarch64(&library, (SampleFlag::STACK_USER, 0b1111 << 29), &sample),
        "spawn"
    );
}
