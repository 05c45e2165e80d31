use perfev_sys::{PERF_COUNT_HW_INSTRUCTIONS, PERF_TYPE_HARDWARE};
use perfev_testkit::{Need, assert_instructions, instruction_loop, require};

use crate::support::{counts, open, user_mode};

#[test]
fn a_million_more_iterations_read_exactly_two_million_more() {
    require!(Need::UniformPmu);
    let instructions = open(&user_mode(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS));
    let count = |iterations| counts(&[&instructions], || instruction_loop(iterations))[0];
    // The first run also faults in this test's own code.
    let [_, short, long] = [1, 1_000_000, 2_000_000].map(count);
    assert_instructions(long - short, 2_000_000);
}
