//! One margin of a draw's mixture, tabulated as the normal score of its cdf.

use multiversion::multiversion;

use super::lanes::{LANES, Lanes};
use super::normal::{self, cubic, hermite};

/// A term of a Gaussian mixture on the line.
#[derive(Clone, Copy)]
pub struct Term {
    pub weight: f64,
    pub mean: f64,
    pub sd: f64,
}

/// How closely a table follows the scores, and out to which; beyond that it is linear.
#[derive(Clone, Copy)]
pub struct Accuracy {
    error: f64,
    range: f64,
}

/// For densities and probabilities, whose margins then hold to 1e-5.
pub const FINE: Accuracy = Accuracy {
    error: 3e-6,
    range: 8.5,
};
/// For conditional laws, of which there are many.
pub const MEDIUM: Accuracy = Accuracy {
    error: 3e-4,
    range: 5.5,
};
/// For rank correlations, which average the errors out.
pub const COARSE: Accuracy = Accuracy {
    error: 3e-3,
    range: 4.0,
};

#[derive(Clone, Copy)]
struct Knot {
    value: f64,
    score: f64,
    slope: f64,
}

/// The weights, the means and the reciprocal sds of terms, padded with terms of no weight.
pub struct Terms(pub Vec<[Lanes; 3]>);

impl Terms {
    pub fn new(terms: &[Term]) -> Self {
        let vectors = terms.chunks(LANES).map(|terms| {
            let fields: [fn(&Term) -> f64; 3] = [|t| t.weight, |t| t.mean, |t| t.sd.recip()];
            fields.map(|field| Lanes::of(|i| terms.get(i).map_or(0.0, field) as f32))
        });
        Self(vectors.collect())
    }

    pub fn score(&self, value: f64) -> f64 {
        Knot::at(self, value).score
    }
}

/// Writes twice the weight of the terms below a value and of those above it, their tails beyond
/// it, and the density. Tails would be lost to rounding in one sum with the whole weights.
#[multiversion(targets("x86_64+avx2+fma"))]
fn add_up(terms: &Terms, [rounded, rest]: [f32; 2], out: &mut [Lanes; 4]) {
    let [mut passed, mut ahead, mut tails, mut density] = [Lanes::default(); 4];
    for &[weight, mean, root] in &terms.0 {
        let x = (mean - rounded - rest) * root;
        let (beyond, height) = x.normal_tail();
        let signed = Lanes::of(|i| weight.0[i].copysign(x.0[i]));
        (passed, ahead) = (passed + (weight - signed), ahead + (weight + signed));
        tails = tails + signed * beyond;
        density = density + weight * height * root;
    }
    *out = [passed, ahead, tails, density];
}

impl Knot {
    fn at(terms: &Terms, value: f64) -> Self {
        let (mut sums, rounded) = ([Lanes::default(); 4], value as f32);
        add_up(
            terms,
            [rounded, (value - f64::from(rounded)) as f32],
            &mut sums,
        );
        let [passed, ahead, tails, density] = sums.map(Lanes::sum);
        let unit = (passed + ahead).recip();
        let score = normal::quantile((passed + 2.0 * tails) * unit, (ahead - 2.0 * tails) * unit);
        Self {
            value,
            score,
            slope: (density / normal::density(score)).max(1e-12),
        }
    }

    fn towards(self, next: Self) -> [f64; 4] {
        let width = next.value - self.value;
        hermite(
            [self.score, next.score],
            [self.slope * width, next.slope * width],
        )
    }
}

/// Cubic pieces between knots that are halved until the pieces are accurate.
pub struct Margin {
    knots: Vec<Knot>,
    values: Vec<f64>,
    pieces: Vec<[f64; 4]>,
}

impl Margin {
    pub fn new(terms: &[Term], accuracy: Accuracy) -> Self {
        // Beyond these ends every term has less mass than the range allows the whole.
        let extent = |term: &Term| {
            term.sd
                * (accuracy.range.powi(2) + 2.0 * term.weight.ln())
                    .max(0.0)
                    .sqrt()
        };
        let terms_seen = terms.iter().filter(|term| extent(term) > 0.0);
        let (low, high) = terms_seen.fold((f64::MAX, f64::MIN), |(low, high), term| {
            (
                low.min(term.mean - extent(term)),
                high.max(term.mean + extent(term)),
            )
        });
        let terms = &Terms::new(terms);
        let mut knots = vec![Knot::at(terms, low)];
        let mut pending = vec![
            Knot::at(terms, high),
            Knot::at(terms, low + 0.45 * (high - low)),
        ];
        while let Some(&right) = pending.last() {
            let left = knots[knots.len() - 1];
            let (width, rise) = (right.value - left.value, right.score - left.score);
            let middle = Knot::at(terms, left.value + width / 2.0);
            let (score, slope) = cubic(left.towards(right), 0.5);
            let error = (score - middle.score)
                .abs()
                .max(0.2 * (slope - middle.slope * width).abs());
            // The tails hold little mass, and may be rougher. Taking the middle in as a knot
            // divides the error by 16.
            let allowed = 16.0 * accuracy.error * (1.0 + (middle.score / 3.0).powi(4));
            if (error > allowed.min(0.01 * rise + 1e-7) || rise > 2.0) && width > 1e-7 {
                pending.push(middle);
            } else {
                knots.extend([middle, right]);
                pending.pop();
            }
        }
        let values = knots.iter().map(|knot| knot.value).collect();
        let pieces = knots
            .windows(2)
            .map(|pair| pair[0].towards(pair[1]))
            .collect();
        Self {
            knots,
            values,
            pieces,
        }
    }

    /// The normal score of a finite value.
    #[inline]
    pub fn score(&self, value: f64) -> f64 {
        let next = self.values.partition_point(|&knot| knot <= value);
        if next == 0 || next == self.values.len() {
            let end = self.knots[next.max(1) - 1];
            return end.score + end.slope * (value - end.value);
        }
        let (left, right) = (self.values[next - 1], self.values[next]);
        cubic(self.pieces[next - 1], (value - left) / (right - left)).0
    }

    /// The value at a normal score, and the slope of the score there.
    pub fn value(&self, score: f64) -> (f64, f64) {
        let next = self.knots.partition_point(|knot| knot.score <= score);
        if next == 0 || next == self.knots.len() {
            let end = self.knots[next.max(1) - 1];
            return (end.value + (score - end.score) / end.slope, end.slope);
        }
        let (left, right) = (self.knots[next - 1], self.knots[next]);
        let (mut t, mut bracket) = (
            (score - left.score) / (right.score - left.score),
            [0.0, 1.0],
        );
        let mut slope = 0.0;
        // Newton's method, with bisection wherever it would leave the bracket.
        for _ in 0..50 {
            let fitted;
            (fitted, slope) = cubic(self.pieces[next - 1], t);
            if (fitted - score).abs() < 1e-10 {
                break;
            }
            bracket[usize::from(fitted > score)] = t;
            t -= (fitted - score) / slope;
            if !(t > bracket[0] && t < bracket[1]) {
                t = (bracket[0] + bracket[1]) / 2.0;
            }
        }
        let width = right.value - left.value;
        (left.value + t * width, (slope / width).max(1e-12))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_follows_a_mixture_with_a_spike_and_a_gap() {
        let terms = [
            (0.6, -1.0, 0.5),
            (0.1, -0.7, 0.004),
            (0.299, 6.0, 0.3),
            (0.001, 9.0, 20.0),
        ]
        .map(|(weight, mean, sd)| Term { weight, mean, sd });
        let margin = Margin::new(&terms, FINE);
        for score in (-500..500).map(|i| f64::from(i) / 100.0) {
            let (value, slope) = margin.value(score);
            let exact = Knot::at(&Terms::new(&terms), value);
            let below = terms.map(|t| t.weight * normal::cdf((value - t.mean) / t.sd));
            assert!((below.iter().sum::<f64>() - normal::cdf(score)).abs() < 1e-5);
            assert!((margin.score(value) - score).abs() < 1e-9);
            assert!((slope / exact.slope - 1.0).abs() < 0.02);
        }
    }
}
