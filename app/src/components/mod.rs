//! Pieces that several pages share.

pub mod alerts;
pub mod checklist;
pub mod editor;
pub mod fields;
pub mod keys;
pub mod layout;
pub mod limits;
pub mod records;
pub mod spend;
pub mod switch;
pub mod user_actions;
pub mod watch;
pub mod widgets;
