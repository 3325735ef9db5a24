"""Forms of the tool pages. They only convert values; `chat.tools.validation` validates them."""
