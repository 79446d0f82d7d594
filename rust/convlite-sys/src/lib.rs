//! The declarations of `convlite.h`, which documents them. The crate `convlite` is the safe interface.
#![allow(non_camel_case_types, clippy::undocumented_unsafe_blocks)]

include!("bindings.rs");
