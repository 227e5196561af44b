//! Spendgate's rules: what a call may cost, who may make it, and what it is charged.
//!
//! Nothing here does I/O or reads a clock, so every rule can be tested with plain values.

pub mod action;
pub mod admission;
pub mod alert;
pub mod config;
pub mod forecast;
pub mod input;
pub mod jwt;
pub mod limits;
pub mod listing;
pub mod meter;
pub mod money;
pub mod network;
pub mod period;
pub mod price;
pub mod rate;
pub mod refusal;
mod schema;
pub mod settlement;
pub mod standing;
pub mod subscription;
pub mod user;
pub mod wording;
