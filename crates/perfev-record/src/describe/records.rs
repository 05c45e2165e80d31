//! The fields of each record type. The keys are a stable format: add, but never rename.

use core::fmt;

use super::{Describe, Out, Value, try_each};
use crate::{Inode, Mmap, Namespace, RawRecord, Record, Sample, SampleId};

impl Describe for Record<'_> {
    fn describe(&self, out: &mut Out<'_>) {
        if let Self::Unknown(raw) = self {
            return raw.describe(out);
        }
        out.put("type", Value::Label(&self.kind()));
        out.put("cpu_mode", Value::Label(&self.cpu_mode()));
        out.task("pid", self.pid());
        out.task("tid", self.tid());
        out.optional("time", self.time());
        out.optional("cpu", self.cpu());
        out.optional("id", self.id());
        out.optional("stream_id", self.stream_id());
        own_fields(self, out);
        if let (Some(_), Some(trailer)) = (self.subject(), self.sample_id()) {
            out.task("running_pid", trailer.pid());
            out.task("running_tid", trailer.tid());
        }
    }
}

fn own_fields(record: &Record<'_>, out: &mut Out<'_>) {
    match record {
        Record::Sample(sample) => sample_fields(sample, out),
        Record::Mmap(mmap) => mmap_fields(mmap, out),
        Record::Switch(switch) => {
            out.put(
                "direction",
                Value::Label(&if switch.is_out() { "out" } else { "in" }),
            );
            if switch.is_out() {
                out.put("preempted", Value::Bool(switch.is_preempted()));
            }
            out.task("other_pid", switch.other_pid());
            out.task("other_tid", switch.other_tid());
        }
        Record::Comm(comm) => {
            out.put("name", Value::Text(comm.name()));
            out.put("exec", Value::Bool(comm.is_exec()));
        }
        Record::Fork(task) | Record::Exit(task) => {
            out.task("ppid", Some(task.ppid()));
            out.task("ptid", Some(task.ptid()));
            if matches!(record, Record::Fork(_)) {
                out.put("exec", Value::Bool(task.is_exec()));
            }
        }
        Record::Lost(lost) => out.uint("lost", lost.count()),
        Record::LostSamples(lost) => {
            out.uint("lost", lost.count());
            if lost.is_filtered() {
                out.put("filtered", Value::Bool(true));
            }
        }
        Record::Read(read) => out.put("read", Value::Map(&read.values())),
        Record::Aux(aux) => {
            out.uint("offset", aux.offset());
            out.uint("size", aux.size());
            out.put("flags", Value::List(&aux.flags()));
        }
        Record::Namespaces(namespaces) => out.maps("namespaces", namespaces.iter()),
        Record::Ksymbol(symbol) => {
            out.put("addr", Value::Hex(symbol.addr()));
            out.uint("len", symbol.len());
            out.put("kind", Value::Label(&symbol.kind()));
            out.put("unregister", Value::Bool(symbol.is_unregister()));
            out.put("name", Value::Text(symbol.name()));
        }
        Record::BpfEvent(event) => {
            out.put("kind", Value::Label(&event.kind()));
            out.uint("program_id", event.id());
            out.put("tag", Value::Bytes(&event.tag()));
        }
        Record::Cgroup(cgroup) => {
            out.uint("cgroup", cgroup.id());
            out.put("path", Value::Text(cgroup.path()));
        }
        Record::TextPoke(poke) => {
            out.put("addr", Value::Hex(poke.addr()));
            out.put("old_bytes", Value::Bytes(poke.old_bytes()));
            out.put("new_bytes", Value::Bytes(poke.new_bytes()));
        }
        Record::AuxOutputHwId(output) => out.uint("hw_id", output.hw_id()),
        Record::CallchainDeferred(deferred) => {
            out.put("cookie", Value::Hex(deferred.cookie()));
            out.put("callchain", Value::List(&deferred.callchain()));
        }
        Record::Throttle(_)
        | Record::Unthrottle(_)
        | Record::ItraceStart(_)
        | Record::Unknown(_) => {}
    }
}

fn sample_fields(sample: &Sample<'_>, out: &mut Out<'_>) {
    out.hex("ip", sample.ip());
    if sample.ip().is_some() {
        out.put("exact_ip", Value::Bool(sample.is_exact_ip()));
    }
    out.hex("addr", sample.addr());
    out.optional("period", sample.period());
    out.nested("read", sample.read());
    if let Some(callchain) = sample.callchain() {
        out.put("callchain", Value::List(&callchain));
    }
    out.bytes("raw", sample.raw_data());
    out.nested("branch_stack", sample.branch_stack());
    out.nested("regs_user", sample.regs_user());
    out.nested("stack_user", sample.stack_user());
    out.nested("weight", sample.weight());
    out.nested("data_source", sample.data_source());
    out.nested("transaction", sample.transaction());
    out.nested("regs_intr", sample.regs_intr());
    out.hex("phys_addr", sample.phys_addr());
    out.optional("cgroup", sample.cgroup());
    out.optional("data_page_size", sample.data_page_size());
    out.optional("code_page_size", sample.code_page_size());
    out.bytes("aux", sample.aux());
}

fn mmap_fields(mmap: &Mmap<'_>, out: &mut Out<'_>) {
    out.put("addr", Value::Hex(mmap.addr()));
    // The kernel's own mapping has a length and an offset that are as large as addresses.
    out.put("len", Value::Hex(mmap.len()));
    out.put("page_offset", Value::Hex(mmap.page_offset()));
    out.put("executable", Value::Bool(mmap.is_executable()));
    out.hex("prot", mmap.prot().map(u64::from));
    out.hex("map_flags", mmap.flags().map(u64::from));
    out.nested("inode", mmap.inode());
    out.bytes("build_id", mmap.build_id());
    out.put("filename", Value::Text(mmap.filename()));
    if mmap.is_listing_cut() {
        out.put("listing_cut", Value::Bool(true));
    }
}

impl Describe for Sample<'_> {
    fn describe(&self, out: &mut Out<'_>) {
        Record::Sample(*self).describe(out);
    }
}

impl Describe for RawRecord<'_> {
    fn describe(&self, out: &mut Out<'_>) {
        out.put("type", Value::Label(&self.kind()));
        out.put("cpu_mode", Value::Label(&self.cpu_mode()));
        out.put("misc", Value::Hex(self.misc().into()));
        out.put("body", Value::Bytes(self.body()));
    }
}

impl Describe for SampleId<'_> {
    fn describe(&self, out: &mut Out<'_>) {
        out.task("pid", self.pid());
        out.task("tid", self.tid());
        out.optional("time", self.time());
        out.optional("cpu", self.cpu());
        out.optional("id", self.id());
        out.optional("stream_id", self.stream_id());
    }
}

impl Describe for Inode {
    fn describe(&self, out: &mut Out<'_>) {
        out.uint("major", self.major);
        out.uint("minor", self.minor);
        out.uint("number", self.number);
        out.uint("generation", self.generation);
    }
}

impl Describe for Namespace {
    fn describe(&self, out: &mut Out<'_>) {
        out.put("kind", Value::Label(&self.kind));
        out.uint("device", self.device);
        out.uint("inode", self.inode);
    }
}

described!(Map: Record<'_>, Sample<'_>, RawRecord<'_>, SampleId<'_>, Inode, Namespace);

impl fmt::Display for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        try_each(self, |key, value| match key {
            "type" => write!(f, "{value}"),
            _ => write!(f, " {key}={value}"),
        })
    }
}
