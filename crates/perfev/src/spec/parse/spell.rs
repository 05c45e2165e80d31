//! From a builder back to a string.

use crate::event::Encoding;
use crate::event::add_term;
use crate::event::text::{printable, quote};
use crate::{Builder, SampleFlag};

/// The event and its terms.
pub(in crate::spec) fn event(builder: &Builder) -> String {
    let (event, attr) = (&builder.event, &builder.attr);
    let mut text = match Encoding::of(attr) {
        unchanged if unchanged == event.encoding => event.spelling().to_owned(),
        changed => changed.event().to_string(),
    };
    if event.name() != event.spelling() && !event.name().is_empty() {
        add_term(&mut text, &name_term(event.name()));
    }
    for (term, value) in [
        (
            if attr.freq() { "freq" } else { "period" },
            attr.sample_period(),
        ),
        ("max-stack", attr.sample_max_stack().into()),
        ("aux-output", attr.aux_output().into()),
        ("aux-sample-size", attr.aux_sample_size().into()),
    ] {
        if value != 0 {
            add_term(&mut text, &format!("{term}={value}"));
        }
    }
    if attr.inherit() {
        add_term(&mut text, "inherit");
    } else if builder.inherit_chosen {
        add_term(&mut text, "no-inherit");
    }
    text
}

pub(in crate::spec) fn name_term(name: &str) -> String {
    format!("name={}", quote(printable(name).as_bytes(), b"_.-"))
}

pub(in crate::spec) fn has_chosen_modes(builder: &Builder) -> bool {
    builder.modes_chosen || builder.attr.exclude_user()
}

pub(in crate::spec) fn modifiers(builder: &Builder) -> String {
    let attr = &builder.attr;
    let defaults = Builder::new(&builder.event).attr;
    let modes = has_chosen_modes(builder)
        || (attr.exclude_kernel(), attr.exclude_hv())
            != (defaults.exclude_kernel(), defaults.exclude_hv());
    let letters = [
        ('u', modes && !attr.exclude_user()),
        ('k', modes && !attr.exclude_kernel()),
        ('h', modes && !attr.exclude_hv()),
        ('G', attr.exclude_host() && !attr.exclude_guest()),
        ('H', attr.exclude_guest() && !attr.exclude_host()),
        ('I', attr.exclude_idle()),
        ('p', attr.precise_ip() > 0),
        ('p', attr.precise_ip() > 1),
        ('p', attr.precise_ip() > 2),
        ('P', builder.highest_precision),
        ('S', attr.sample_type() & SampleFlag::READ.bits() != 0),
        ('D', attr.pinned()),
        ('e', attr.exclusive()),
    ];
    letters
        .iter()
        .filter(|(_, is_on)| *is_on)
        .map(|(letter, _)| letter)
        .collect()
}
