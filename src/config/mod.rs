//! What config files have in common: loading, errors that name their place, durations, addresses, TLS,
//! credentials, watched files, and the HTTP and Kubernetes clients that these set up. Knows nothing of jobs
//! or rules.

pub mod address;
pub mod credentials;
mod error;
mod files;
pub mod http;
pub mod kubernetes;
pub mod one_off;
pub mod tls;
mod values;
mod x509_v1;
pub mod yaml;

pub(crate) use error::advice;
pub use error::{Error, Excerpt, Location, Mistake, closest};
pub use files::Files;
pub(crate) use values::Size;
pub use values::{Period, or_default, positive};
