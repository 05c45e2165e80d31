//! The shapes that the kernel's constants take in the API.

/// A kernel enumeration as a newtype, so that values newer than this crate survive and print.
macro_rules! open_enum {
    (
        $(#[$doc:meta])*
        $name:ident($repr:ty) { $($(#[$item_doc:meta])* $item:ident = $value:expr => $label:literal,)* }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $repr);

        impl $name {
            $($(#[$item_doc])* pub const $item: Self = Self($value as $repr);)*

            /// The name that is printed and serialised, if this release knows the value.
            #[must_use]
            pub const fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$item => Some($label),)*
                    _ => None,
                }
            }
        }

        impl core::fmt::Display for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                match self.name() {
                    Some(name) => f.pad(name),
                    None => core::fmt::Display::fmt(&self.0, f),
                }
            }
        }

        impl core::fmt::Debug for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                core::fmt::Display::fmt(self, f)
            }
        }

        #[cfg(feature = "serde")]
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}

/// A kernel bit set. Unnamed bits are kept, and it serialises as a list of names.
macro_rules! flag_set {
    (
        $(#[$doc:meta])*
        $name:ident($repr:ty) { $($(#[$($item_doc:tt)*])* $item:ident = $value:expr,)* }
    ) => {
        bitflags::bitflags! {
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
            pub struct $name: $repr {
                $($(#[$($item_doc)*])* const $item = $value as $repr;)*
            }
        }

        impl $crate::describe::Describe for $name {
            fn describe(&self, out: &mut $crate::describe::Out<'_>) {
                for (name, _) in self.iter_names() {
                    out.put("", $crate::describe::Value::Label(&name));
                }
                let unnamed = self.bits() & !Self::all().bits();
                if unnamed != 0 {
                    out.put("", $crate::describe::Value::Label(&format_args!("{unnamed:#x}")));
                }
            }
        }

        #[cfg(feature = "serde")]
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $crate::describe::Value::List(self).serialize(serializer)
            }
        }
    };
}

/// Derives `Debug` and `Serialize` from a type's `Describe`.
macro_rules! described {
    ($shape:ident: $($name:ident $(<$life:lifetime>)?),*) => {$(
        impl core::fmt::Debug for $name $(<$life>)? {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                $crate::describe::Value::$shape(self).debug_as(stringify!($name), f)
            }
        }

        #[cfg(feature = "serde")]
        impl serde::Serialize for $name $(<$life>)? {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $crate::describe::Value::$shape(self).serialize(serializer)
            }
        }
    )*};
}
