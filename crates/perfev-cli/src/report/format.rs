//! `--format`, and what an output's extension says.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, bail};
use flate2::Compression;
use flate2::write::GzEncoder;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Self and total cost
    Table,
    /// One line for each stack (.folded)
    Folded,
    /// An interactive picture for a browser (.svg)
    #[value(alias = "svg")]
    Flamegraph,
    /// That picture as a web page (.html)
    Html,
    /// For `go tool pprof` (.pb.gz, .pprof, .pb)
    Pprof,
    /// For profiler.firefox.com (.json, .json.gz)
    Firefox,
}

/// Extensions under which nobody expects a table, and which have no format here.
const FOREIGN: [&str; 20] = [
    "png",
    "jpg",
    "jpeg",
    "gif",
    "webp",
    "pdf",
    "ps",
    "dot",
    "csv",
    "tsv",
    "xlsx",
    "xml",
    "zip",
    "zst",
    "xz",
    "bz2",
    "tar",
    "speedscope",
    "cpuprofile",
    "jfr",
];

const PAGE_HEAD: &str = "<!doctype html>\n<meta charset=\"utf-8\">\n<title>Flame graph</title>\n<body style=\"margin: 0\">\n";

/// What to write, and whether through gzip.
#[derive(Clone, Copy, Debug)]
pub struct Encoding {
    pub format: Format,
    is_gzipped: bool,
}

impl Encoding {
    pub fn choose(format: Option<Format>, path: Option<&Path>) -> Result<Self> {
        let name = path.and_then(Path::file_name).unwrap_or_default();
        let name = name
            .to_string_lossy()
            .to_lowercase()
            .replace(".svgz", ".svg.gz");
        let stem = name.strip_suffix(".gz").unwrap_or(&name);
        let extension = stem.rsplit_once('.').map_or("", |(_, extension)| extension);
        let format = match (format, extension) {
            (Some(format), _) => format,
            (_, "folded" | "collapsed") => Format::Folded,
            (_, "svg") => Format::Flamegraph,
            (_, "html" | "htm") => Format::Html,
            (_, "pb" | "pprof" | "prof") => Format::Pprof,
            (_, "json") => Format::Firefox,
            _ if FOREIGN.contains(&extension) || (extension.is_empty() && stem != name) => bail!(
                "no format goes by the name {name}; end it in .svg, .html, .pb.gz, .json, .folded or .txt, or give --format"
            ),
            _ => Format::Table,
        };
        Ok(Self {
            format,
            is_gzipped: stem != name || (format == Format::Pprof && extension != "pb"),
        })
    }

    /// `content` writes the format, or for a web page its picture. If it refuses before it has
    /// written anything, `out` is not touched.
    pub fn write(
        self,
        out: &mut impl Write,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        if !self.is_gzipped && self.format != Format::Html {
            return Ok(content(out)?);
        }
        let head = match self.format {
            Format::Html => PAGE_HEAD,
            _ => "",
        };
        let mut bytes = Vec::new();
        if self.is_gzipped {
            let mut packer = GzEncoder::new(&mut bytes, Compression::default());
            packer.write_all(head.as_bytes())?;
            content(&mut packer)?;
            packer.finish()?;
        } else {
            bytes.extend(head.as_bytes());
            content(&mut bytes)?;
        }
        Ok(out.write_all(&bytes)?)
    }
}
