//! Copies the manual for its doctests. An example after `<!-- needs: PerfEvents -->` gets a line at
//! the start of its `main` that skips it on a machine without that, which readers never see.

use std::path::PathBuf;
use std::{env, fs, io};

fn with_skips(page: &str) -> String {
    let (mut out, mut needs) = (String::new(), None);
    for line in page.lines() {
        out += line;
        if let Some(list) = line.strip_prefix("<!-- needs: ") {
            needs = list.strip_suffix(" -->");
        } else if line.contains("fn main(")
            && let Some(needs) = needs.take()
        {
            // On the same line, so that a failure's line number is the page's.
            out += &format!(" perfev_testkit::require!({needs});");
        }
        assert!(line != "```" || needs.is_none(), "no `main` for {needs:?}");
        out.push('\n');
    }
    out
}

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rerun-if-changed=../docs");
    for entry in fs::read_dir("../docs")? {
        let path = entry?.path();
        if let Some(name) = path
            .file_name()
            .filter(|_| path.extension() == Some("md".as_ref()))
        {
            fs::write(out.join(name), with_skips(&fs::read_to_string(&path)?))?;
        }
    }
    Ok(())
}
