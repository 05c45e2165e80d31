//! Lists as people paste them: from `pidof`, `pgrep`, `ps` or `ls`.

use std::str::FromStr;

/// One flag's process or thread ids, between commas, semicolons or white space.
#[derive(Clone, Debug)]
pub struct Ids(Vec<u32>);

impl Ids {
    /// The ids of a flag that may be repeated.
    pub fn all(lists: &[Self]) -> impl Iterator<Item = u32> {
        lists.iter().flat_map(|list| &list.0).copied()
    }
}

impl FromStr for Ids {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let id = |item: &str| match item.parse::<i32>() {
            Ok(id @ 0..) => Ok(id.unsigned_abs()),
            _ => Err(format!(
                "{item:?} is no id; write numbers, as in 1234,1235 or \"$(pidof NAME)\""
            )),
        };
        let ids = items(text, |c| c == ',' || c == ';' || c.is_whitespace())?;
        ids.into_iter().map(id).collect::<Result<_, _>>().map(Self)
    }
}

/// One flag's names, between commas or line breaks. A name may have spaces inside it.
#[derive(Clone, Debug)]
pub struct Names(Vec<String>);

impl Names {
    /// The names of a flag that may be repeated.
    pub fn all(lists: &[Self]) -> impl Iterator<Item = &str> {
        lists.iter().flat_map(|list| &list.0).map(String::as_str)
    }
}

impl FromStr for Names {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names = items(text, |c| matches!(c, ',' | '\n' | '\r'))?;
        Ok(Self(names.into_iter().map(str::to_owned).collect()))
    }
}

/// An empty list is an error, or a search that found nothing would leave another target in force.
fn items(text: &str, is_separator: fn(char) -> bool) -> Result<Vec<&str>, &'static str> {
    let items = text.split(is_separator).map(str::trim);
    let items: Vec<_> = items.filter(|item| !item.is_empty()).collect();
    match items.is_empty() {
        true => Err("the list is empty"),
        false => Ok(items),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_read_as_tools_print_them() {
        for text in [
            "7,8",
            "7 8",
            "7\n8\n",
            "    7\r\n    8",
            "7, 8,",
            "7;8",
            "7\t8",
        ] {
            let ids = Vec::from_iter(Ids::all(&[text.parse().unwrap()]));
            assert_eq!(ids, [7, 8], "{text:?}");
        }
        for (text, cause) in [
            (" \n", "empty"),
            ("PID\n7", "\"PID\""),
            ("7-9", "\"7-9\""),
            ("-1", "\"-1\""),
            ("2147483648", "2147483648"),
        ] {
            assert!(text.parse::<Ids>().unwrap_err().contains(cause), "{text:?}");
        }
    }

    #[test]
    fn a_name_keeps_its_inner_spaces() {
        for text in ["a b,c", "a b, c,", "a b\r\nc\r\n"] {
            let lists = [text.parse().unwrap()];
            assert_eq!(Vec::from_iter(Names::all(&lists)), ["a b", "c"]);
        }
    }
}
