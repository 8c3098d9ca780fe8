//! `docs/guarantees.md` cites tests, and must not outlive them.

use crate::support::*;

const PAGE: &str = include_str!("../../docs/guarantees.md");

#[test]
fn every_promise_names_a_test_and_every_named_test_exists() {
    let listing = run(command(std::env::current_exe().unwrap()).arg("--list")).exits(0).stdout;
    let tests: Vec<_> = listing.lines().filter_map(|line| line.strip_suffix(": test")).collect();
    let cited = |text: &'static str| text.split('`').filter(|it| it.contains("::"));

    let missing: Vec<_> = cited(PAGE).filter(|name| !tests.contains(name)).collect();
    assert_eq!(missing, [""; 0], "docs/guarantees.md names tests that do not exist");
    let promises = PAGE.split("\n## ").filter(|section| section.starts_with(char::is_numeric));
    assert_eq!(promises.filter(|section| cited(section).next().is_some()).count(), 9);
}
