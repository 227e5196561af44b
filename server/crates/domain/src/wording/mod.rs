//! Every sentence that an end user may be shown. The words themselves are in `locales`.

mod messages;
mod sentences;
mod voice;

pub use self::{
    messages::{Messages, REWORDABLE},
    voice::{Voice, Voices},
};
use crate::input::Count;

/// For operators, such as "1 request" or "1,200 requests".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", Count(count), if count == 1 { "" } else { "s" })
}

/// A wait, for operators.
pub fn span(seconds: u64) -> String {
    Voice::default().span(seconds)
}
