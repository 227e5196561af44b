//! Pieces that several pages share.

pub mod fields;
pub mod keys;
pub mod layout;
pub mod limits;
pub mod records;
pub mod spend;
pub mod switch;
pub mod widgets;
