//! The geometry of the progress bar and the rate chart, in hundredths of their width and height.

use crate::{
    Time,
    campaign::Point,
    model::{Counts, DeliveryState},
};

/// The part of the bar that stands for one state.
pub struct Slice {
    pub state: DeliveryState,
    pub start: f64,
    pub width: f64,
}

/// Those who are waiting get no slice: they are the empty part of the bar.
pub fn slices(counts: &Counts) -> Vec<Slice> {
    let total = counts.by_state().map(|(_, count)| count).sum::<i64>().max(1) as f64;
    let mut end = 0.0;
    let slice = |(state, count)| {
        let start = end;
        let width = 100.0 * count as f64 / total;
        end += width;
        Slice { state, start, width }
    };
    counts
        .by_state()
        .filter(|&(state, count)| state != DeliveryState::Waiting && count > 0)
        .map(slice)
        .collect()
}

pub struct Chart {
    pub from: Time,
    pub to: Time,
    /// The rate at the top edge.
    pub peak: u64,
    /// As an SVG polyline takes them.
    pub points: String,
}

impl Chart {
    /// It takes two points to make a line.
    pub fn of(points: &[Point]) -> Option<Self> {
        let [Point { at: from, .. }, .., Point { at: to, .. }] = *points else { return None };
        let peak = points.iter().map(|point| point.rate).fold(1.0, f64::max);
        let place = |Point { at, rate }: &Point| {
            let across = at.since(from).div_duration_f64(to.since(from));
            format!("{:.1},{:.1} ", 100.0 * across, 100.0 * (1.0 - rate / peak))
        };
        Some(Self { from, to, peak: peak.round() as u64, points: points.iter().map(place).collect() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chart_spans_its_times_and_peaks_at_the_top() {
        let points =
            [(1000, 50.0), (2000, 200.0), (5000, 0.0)].map(|(at, rate)| Point { at: Time(at), rate });
        assert_eq!(Chart::of(&points).unwrap().points, "0.0,75.0 25.0,0.0 100.0,100.0 ");
        assert!(Chart::of(&points[..1]).is_none());
    }
}
