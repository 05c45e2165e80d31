//! The events `user_time` and `system_time`, which are none of the kernel's.

/// The command's CPU time in user mode and in the kernel, from its resource usage.
pub const CPU_TIMES: [&str; 2] = ["user_time", "system_time"];

/// The library keeps their place in the list as a renamed wall clock, and the rows get the values.
pub fn with_cpu_times(list: &str) -> String {
    const ENDS: [char; 4] = [',', '\n', '{', '}'];
    let replace = |item: &str| {
        let word = item.trim_end_matches(ENDS).trim();
        match CPU_TIMES
            .iter()
            .find(|name| name.eq_ignore_ascii_case(word))
        {
            Some(name) => item.replace(word, &format!("duration_time/name={name}/")),
            None => item.to_owned(),
        }
    };
    list.split_inclusive(ENDS).map(replace).collect()
}
