//! The dashboard. Pages are rendered on the server and work without JavaScript; only `islands` reach the browser.

// Leptos builds a view as one deeply nested type.
#![recursion_limit = "256"]

#[cfg(feature = "ssr")]
mod action;
#[cfg(feature = "ssr")]
mod chart;
#[cfg(feature = "ssr")]
mod components;
#[cfg(feature = "ssr")]
mod document;
#[cfg(feature = "ssr")]
mod flash;
#[cfg(feature = "ssr")]
mod guard;
pub mod islands;
#[cfg(feature = "ssr")]
pub mod links;
#[cfg(feature = "ssr")]
pub mod me;
#[cfg(feature = "ssr")]
mod pages;
#[cfg(feature = "ssr")]
mod visit;

#[cfg(feature = "ssr")]
pub use self::{
    document::document,
    guard::{Site, session_cookie},
    pages::Pages,
};

#[cfg(feature = "hydrate")]
#[wasm_bindgen::prelude::wasm_bindgen]
pub fn hydrate() {
    leptos::mount::hydrate_islands();
}
