//! What is made of a page's bytes, through the crate's public interface.

mod article;
mod check;
mod limits;
mod links;
mod markdown;
mod numbers;
mod product;
mod properties;
mod selectors;
mod sitemap;
mod support;
mod text;
