//! Holm's correction for testing many sites at once.

/// Adjusts p-values so that the chance of any false alarm stays at the level of one test, however
/// the tests depend on one another. A test that was not made stays `None`.
///
/// ```
/// let adjusted = branchstat_stats::holm(&[Some(0.04), None, Some(0.01)]);
/// assert_eq!(adjusted, [Some(0.04), None, Some(0.02)]);
/// ```
pub fn holm(p_values: &[Option<f64>]) -> Vec<Option<f64>> {
    let tests = p_values.iter().enumerate();
    let mut made: Vec<_> = tests.filter_map(|(test, p)| Some((test, (*p)?))).collect();
    made.sort_by(|a, b| a.1.total_cmp(&b.1));

    let (mut adjusted, mut highest) = (vec![None; p_values.len()], 0f64);
    for (rank, &(test, p)) in made.iter().enumerate() {
        highest = highest.max((made.len() - rank) as f64 * p).min(1.0);
        adjusted[test] = Some(highest);
    }
    adjusted
}
