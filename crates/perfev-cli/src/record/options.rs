//! The values of `record`'s options, spelled as for perf.

const DEFAULT_STACK_BYTES: u32 = 8192;
const MAX_STACK_BYTES: u32 = 65_528;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frequency {
    Hertz(u64),
    Highest,
}

pub fn frequency(text: &str) -> Result<Frequency, &'static str> {
    match text.parse() {
        Ok(hertz @ 1..) => Ok(Frequency::Hertz(hertz)),
        _ if text == "max" => Ok(Frequency::Highest),
        _ => Err("give a number of samples a second, or `max`"),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    FramePointers { max_frames: Option<u16> },
    Dwarf { stack_bytes: u32 },
}

pub fn call_graph(text: &str) -> Result<CallGraph, &'static str> {
    match text
        .split_once(',')
        .map_or((text, None), |(method, size)| (method, Some(size)))
    {
        ("fp", None) => Ok(CallGraph::FramePointers { max_frames: None }),
        ("fp", Some(frames)) => match frames.parse() {
            Ok(frames @ 1..) => Ok(CallGraph::FramePointers {
                max_frames: Some(frames),
            }),
            _ => Err("the number of frames is from 1 to 65535"),
        },
        ("dwarf", None) => Ok(CallGraph::Dwarf {
            stack_bytes: DEFAULT_STACK_BYTES,
        }),
        ("dwarf", Some(bytes)) => match bytes.parse::<u32>() {
            Ok(bytes @ 1..=MAX_STACK_BYTES) => Ok(CallGraph::Dwarf {
                stack_bytes: bytes.next_multiple_of(8),
            }),
            _ => Err("the stack size is from 1 to 65528 bytes"),
        },
        _ => Err("choose fp, fp,FRAMES, dwarf or dwarf,BYTES"),
    }
}

/// A number of pages, or of bytes if it has a unit.
pub fn ring_bytes(text: &str) -> Result<usize, &'static str> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = match text[digits.len()..].to_ascii_uppercase().as_str() {
        "" => Some(page_size()),
        "B" => Some(1),
        "K" => Some(1 << 10),
        "M" => Some(1 << 20),
        "G" => Some(1 << 30),
        _ => None,
    };
    let bytes = unit
        .zip(digits.parse().ok())
        .and_then(|(unit, count)| unit.checked_mul(count));
    bytes
        .filter(|&bytes| bytes > 0)
        .ok_or("give a number of pages, or a size such as 512K or 8M")
}

fn page_size() -> usize {
    #[cfg(unix)]
    return rustix::param::page_size();
    #[cfg(not(unix))]
    4096
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_pages_unless_they_have_a_unit() {
        assert_eq!(ring_bytes("16"), Ok(16 * page_size()));
        assert_eq!(ring_bytes("8m"), Ok(8 << 20));
        for bad in ["", "0", "K", "1T", "-1", "1é", "99999999999999999G"] {
            assert!(ring_bytes(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_stack_size_is_rounded_up_to_words() {
        assert_eq!(
            call_graph("dwarf,1001"),
            Ok(CallGraph::Dwarf { stack_bytes: 1008 })
        );
        for bad in ["lbr", "dwarf,", "dwarf,0", "dwarf,65529", "fp,0"] {
            assert!(call_graph(bad).is_err(), "{bad}");
        }
    }
}
