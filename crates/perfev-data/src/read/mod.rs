mod ahead;
mod blocks;
mod entry;
mod framer;
mod inband;
mod inflate;
mod open;
mod schedule;
mod sections;
mod skip;
mod source;

use std::io::{Read, Seek};

use blocks::{Blocks, Slot};
pub use entry::{AuxData, AuxTrace, Entry};
use framer::{Framed, Framer};
use inband::{Inband, Taken};
use perfev_record::{ParseError, SampleFlag};
use schedule::Schedule;
use sections::Streamed;

use crate::{Error, Metadata, Mode, Result, Warning, kind};

/// The order in which a [`Reader`] yields records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Order {
    /// By time, and records of equal time as they were written.
    ///
    /// Records without a time, or with time zero, are yielded as soon as they are read. The rest
    /// wait until the recorder's round markers show that nothing older can follow, or until they
    /// fill the [sort limit](Reader::with_sort_limit), when the oldest leave first. So the order
    /// is exact unless a record lies more than that many bytes, or more than a round, after a
    /// newer one. No record is dropped; late ones are counted in [`Warning::LateRecords`].
    #[default]
    Time,
    /// As they were written. This is a little faster, and holds no records back.
    File,
}

/// Reads a recording.
///
/// ```no_run
/// use perfev_data::{Order, Reader};
///
/// let mut reader = Reader::open("perf.data")?.with_order(Order::File);
/// println!("recorded on {:?}", reader.metadata().hostname());
/// while let Some(entry) = reader.next_entry()? {
///     println!("{}", entry.record());
/// }
/// for warning in reader.warnings() {
///     eprintln!("warning: {warning}");
/// }
/// # Ok::<(), perfev_data::Error>(())
/// ```
#[derive(Debug)]
pub struct Reader<R> {
    framer: Framer<R>,
    metadata: Metadata,
    order: Order,
    schedule: Schedule,
    ending: Ending,
    inband: Inband,
    /// Present until the features of a file-mode stream have been read.
    streamed: Option<Streamed>,
    warnings: Vec<Warning>,
    mode: Mode,
    input_len: Option<u64>,
}

#[derive(Debug, Default)]
struct Ending {
    /// Whether reading has stopped. Records may still be waiting for their turn.
    is_reached: bool,
    /// What to report after the last record.
    fault: Option<Error>,
}

impl Ending {
    fn reach(&mut self, fault: Option<Error>, schedule: &mut Schedule) {
        let is_earlier = |new: &Error| {
            self.fault
                .as_ref()
                .is_none_or(|old| new.offset() < old.offset())
        };
        if let Some(fault) = fault.filter(|fault| !self.is_reached || is_earlier(fault)) {
            self.fault = Some(fault);
        }
        self.is_reached = true;
        schedule.finish();
    }
}

impl<R> Reader<R> {
    /// Chooses the order of the records not yet read. The default is [`Order::Time`].
    #[must_use]
    pub fn with_order(mut self, order: Order) -> Self {
        if order == Order::File {
            self.schedule.finish();
        } else if self.order == Order::File && !self.ending.is_reached {
            self.schedule.resume();
        }
        self.order = order;
        self
    }

    /// Sets how many bytes of records may wait to be sorted.
    ///
    /// The default is [`SORT_BYTES_WITHOUT_ROUNDS`](crate::limits::SORT_BYTES_WITHOUT_ROUNDS)
    /// until the first round marker, and [`SORT_BYTES`](crate::limits::SORT_BYTES) after it.
    /// Memory is counted in blocks of 128 KiB.
    #[must_use]
    pub fn with_sort_limit(mut self, bytes: usize) -> Self {
        self.schedule.set_limit(bytes);
        self
    }

    /// The events and features.
    ///
    /// It is complete from the start for a file that can seek. In pipe mode it holds what came
    /// before the first record, and grows if more follows.
    #[must_use]
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// How the recording is laid out.
    #[must_use]
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// How far into the input the records have been read.
    #[must_use]
    pub fn position(&self) -> u64 {
        self.framer.offset()
    }

    /// The length of the input, unless it is a stream.
    #[must_use]
    pub fn input_len(&self) -> Option<u64> {
        self.input_len
    }

    /// A fault that is known already, such as a damaged feature or a missing end.
    /// [`next_entry`](Self::next_entry) returns it, or an earlier one, after the whole records.
    #[must_use]
    pub fn known_fault(&self) -> Option<&Error> {
        self.ending.fault.as_ref()
    }

    /// What a user should be told about the input read so far.
    #[must_use]
    pub fn warnings(&self) -> Vec<Warning> {
        let count = self.schedule.late();
        let late = (count > 0).then_some(Warning::LateRecords { count });
        self.warnings.iter().cloned().chain(late).collect()
    }
}

impl<R: Read + Seek> Reader<R> {
    /// Says that you will not look at samples' [stack memory](perfev_record::Sample::stack_user),
    /// so that most of a `--call-graph dwarf` file need not be read. A stack may then come empty,
    /// with filler in its place among the record's raw bytes. All else stays the same.
    ///
    /// It does nothing for a stream, or after [`read_ahead`](Self::read_ahead).
    pub fn skip_user_stacks(&mut self) {
        let mut fields = (self.metadata.events().iter()).map(|event| event.layout().sample_type());
        if self.mode == Mode::File
            && self.input_len.is_some()
            && fields.any(|fields| fields.contains(SampleFlag::STACK_USER))
        {
            self.framer
                .skip_stacks(R::seek_relative, self.metadata.layouts());
        }
    }
}

impl<R: Read + Send + 'static> Reader<R> {
    /// Reads the rest of a large file on a second thread, up to 3 MiB ahead. The records, their
    /// order and the errors stay the same. It does nothing for a stream.
    ///
    /// ```no_run
    /// let mut reader = perfev_data::Reader::open("perf.data")?;
    /// reader.read_ahead();
    /// # Ok::<(), perfev_data::Error>(())
    /// ```
    pub fn read_ahead(&mut self) {
        let left = self.input_len.unwrap_or(0).saturating_sub(self.position());
        if left >= ahead::MIN_BYTES {
            self.framer.read_ahead();
        }
    }
}

impl<R: Read> Reader<R> {
    /// The next record, or `None` after the last.
    ///
    /// # Errors
    ///
    /// If the source fails, or the recording is cut, damaged or unfinished. The error comes once,
    /// after every whole record before the fault, and `None` follows it.
    #[inline]
    pub fn next_entry(&mut self) -> Result<Option<Entry<'_>>> {
        let Some(slot) = self.next_slot() else {
            return self.ending.fault.take().map_or(Ok(None), Err);
        };
        let Self {
            framer,
            metadata,
            schedule,
            ending,
            ..
        } = self;
        match Entry::decode(slot, &framer.blocks, metadata) {
            Ok(entry) => Ok(Some(entry)),
            Err(cause) => skip_bad_record(slot, cause, &framer.blocks, metadata, schedule, ending),
        }
    }

    /// The data of the [`AuxTrace`] just yielded. It is empty after any other record, and what is
    /// not read is skipped.
    pub fn aux_data(&mut self) -> AuxData<'_, R> {
        AuxData(&mut self.framer)
    }

    #[inline]
    fn next_slot(&mut self) -> Option<Slot> {
        if let Some(slot) = self.schedule.pop_due() {
            self.framer.blocks.release(slot);
            return Some(slot);
        }
        if self.order == Order::File
            && !self.ending.is_reached
            && let Some((slot, raw)) = self.framer.peek_buffered()
        {
            self.framer.consume(raw.bytes().len());
            return Some(slot);
        }
        self.read_until_due()
    }

    #[inline(never)]
    fn read_until_due(&mut self) -> Option<Slot> {
        loop {
            let mut due = self.schedule.pop_due();
            // Unread trace data is skipped first, or it would pass for this record's.
            if due.is_none() && !self.framer.has_payload() {
                due = self.schedule.pop_excess(&self.framer.blocks);
            }
            if let Some(slot) = due {
                self.framer.blocks.release(slot);
                return Some(slot);
            }
            if self.ending.is_reached {
                self.framer.blocks.free_vacant();
                return None;
            }
            if !self.peek_past_metadata() {
                continue;
            }
            let untimed = if self.framer.peek_buffered().is_some() {
                self.queue_buffered()
            } else {
                self.take_tool_record()
            };
            if untimed.is_some() {
                return untimed;
            }
        }
    }

    /// Queues the kernel records that are in memory, until one need not wait.
    fn queue_buffered(&mut self) -> Option<Slot> {
        while let Some((slot, raw)) = self.framer.peek_buffered() {
            let time = self.metadata.layouts().time(raw).unwrap_or(0);
            self.framer.consume(raw.bytes().len());
            if self.order == Order::File || time == 0 || time == u64::MAX {
                return Some(slot);
            }
            self.schedule.push(time, slot, &mut self.framer.blocks);
        }
        None
    }

    /// Moves past the tool's record that was peeked at, and returns it if it is for the caller.
    fn take_tool_record(&mut self) -> Option<Slot> {
        let (slot, raw) = self.framer.peeked()?;
        let kind = raw.kind();
        let payload = match kind {
            kind::AUXTRACE => AuxTrace::decode(raw).map(|trace| trace.size),
            _ => Some(0),
        };
        let Some(payload) = payload else {
            self.ending.reach(
                Some(inband::too_short(kind).at(slot.offset)),
                &mut self.schedule,
            );
            return None;
        };
        self.framer.consume(raw.bytes().len());
        self.framer.expect_payload(payload);
        if kind == kind::FINISHED_ROUND && self.order == Order::Time {
            self.schedule.finish_round();
            return None;
        }
        Some(slot)
    }

    /// Reads until a record that is not metadata is next. Returns whether there is one.
    fn peek_past_metadata(&mut self) -> bool {
        let peeked = self.take_metadata();
        let settled = self
            .inband
            .settle(&mut self.metadata)
            .map_err(|error| error.at(self.position()));
        let fault = match peeked.and_then(|framed| settled.map(|()| framed)) {
            Ok(Framed::Record) => return true,
            Ok(Framed::End(warning)) => {
                self.warnings.extend(warning);
                if self.mode == Mode::Pipe && self.inband.awaits_end {
                    Some(framer::unfinished(self.position()))
                } else {
                    self.read_trailing_features().err()
                }
            }
            Err(fault) => Some(fault),
        };
        self.ending.reach(fault, &mut self.schedule);
        false
    }

    fn take_metadata(&mut self) -> Result<Framed> {
        loop {
            let framed = self.framer.peek()?;
            let (Framed::Record, Some((slot, raw))) = (&framed, self.framer.peeked()) else {
                return Ok(framed);
            };
            let located = |error: Error| error.in_file_at(slot.offset);
            let len = raw.bytes().len();
            match self.inband.take(raw, &mut self.metadata).map_err(located)? {
                Taken::No => return Ok(framed),
                Taken::Metadata => self.framer.consume(len),
                Taken::TracingDataFollows(bytes) => {
                    self.framer.consume(len);
                    let Self {
                        inband,
                        framer,
                        metadata,
                        ..
                    } = self;
                    inband
                        .take_tracing_data(bytes, framer, metadata)
                        .map_err(located)?;
                }
            }
        }
    }

    fn read_trailing_features(&mut self) -> Result<()> {
        let (Some(mut streamed), Some(source)) = (self.streamed.take(), self.framer.source())
        else {
            return Ok(());
        };
        streamed.end(source)?;
        let header = streamed.header.clone();
        sections::read_features(
            &mut streamed,
            &header,
            &mut self.metadata,
            &mut self.warnings,
        )
    }
}

/// Ends reading at a record that does not decode. Records that are still waiting may lie before
/// it in the input, so they are yielded first. Their blocks need no releasing any more.
#[cold]
fn skip_bad_record<'a>(
    mut slot: Slot,
    mut cause: ParseError,
    blocks: &'a Blocks,
    metadata: &'a Metadata,
    schedule: &mut Schedule,
    ending: &mut Ending,
) -> Result<Option<Entry<'a>>> {
    loop {
        ending.reach(Some(Error::malformed(cause).at(slot.offset)), schedule);
        let Some(next) = schedule.pop_due() else {
            return ending.fault.take().map_or(Ok(None), Err);
        };
        match Entry::decode(next, blocks, metadata) {
            Ok(entry) => return Ok(Some(entry)),
            Err(next_cause) => (slot, cause) = (next, next_cause),
        }
    }
}
