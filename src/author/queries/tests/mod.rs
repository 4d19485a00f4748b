mod fixtures;
mod rules;
mod serving;
