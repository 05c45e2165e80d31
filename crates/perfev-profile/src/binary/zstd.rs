//! Sections that are compressed with zstd.

use std::io::{self, BufRead, BufReader, Read};

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// lld and mold compress a section as several frames, of which the decoder reads one.
pub(super) struct ZstdFrames<R> {
    input: BufReader<R>,
    frame: Option<FrameDecoder>,
}

impl<R: Read> ZstdFrames<R> {
    pub fn new(input: R) -> Self {
        Self {
            input: BufReader::new(input),
            frame: None,
        }
    }
}

impl<R: Read> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match &mut self.frame {
                Some(frame) if frame.can_collect() > 0 => return frame.read(buffer),
                Some(frame) if !frame.is_finished() => {
                    let one = BlockDecodingStrategy::UptoBlocks(1);
                    let decoded = frame.decode_blocks(&mut self.input, one);
                    decoded.map_err(io::Error::other)?;
                }
                _ if self.input.fill_buf()?.is_empty() => return Ok(0),
                frame => {
                    let frame = frame.insert(FrameDecoder::new());
                    frame.init(&mut self.input).map_err(io::Error::other)?;
                }
            }
        }
    }
}
