use leptos::prelude::*;

/// Copies the text of the element with this id.
#[island]
pub fn CopyButton(#[prop(into)] source: String) -> impl IntoView {
    let label = RwSignal::new("Copy");
    let copy = move |_| {
        let Some(element) = document().get_element_by_id(&source) else { return };
        // Browsers offer the clipboard only over HTTPS or on localhost.
        if window().is_secure_context() {
            let _ = window().navigator().clipboard().write_text(&element.text_content().unwrap_or_default());
            label.set("Copied");
        } else if let Ok(Some(selection)) = window().get_selection() {
            let _ = selection.select_all_children(&element);
            label.set("Selected");
        }
    };
    view! { <button type="button" class="button small" on:click=copy>{move || label.get()}</button> }
}
