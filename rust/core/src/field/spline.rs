//! Copulas whose density is a mixture of products of quadratic B-splines.
//!
//! Each spline is normalised to a density. If the table of mixture weights has the splines'
//! integrals as its margins, the copula's margins are exactly uniform.

use std::ops::Range;

use crate::numeric::{add_scaled, dot};
use crate::scaling::Layout;

/// Sparse vectors, each one run of neighbouring weights, padded with zeros to fours.
#[derive(Clone, Default)]
pub struct Bands {
    /// The first index, the length, and the place in `weights` of each run.
    runs: Vec<(usize, usize, usize)>,
    weights: Vec<f64>,
}

impl Bands {
    /// Room for so many short vectors.
    pub fn with_capacity(count: usize) -> Self {
        Self {
            runs: Vec::with_capacity(count),
            weights: Vec::with_capacity(4 * count),
        }
    }

    pub fn count(&self) -> usize {
        self.runs.len()
    }

    /// How many numbers all the vectors take up.
    pub fn stored(&self) -> usize {
        self.weights.len()
    }

    pub fn clear(&mut self) {
        self.runs.clear();
        self.weights.clear();
    }

    /// The first index of a vector, and its weights from there on.
    #[inline(always)]
    pub fn get(&self, band: usize) -> (usize, &[f64]) {
        let (first, length, at) = self.runs[band];
        (first, &self.weights[at..at + length])
    }

    /// The same with the padding, and the place of the weights among all that are stored.
    #[inline(always)]
    pub fn padded(&self, band: usize) -> (usize, usize, &[[f64; 4]]) {
        let (first, length, at) = self.runs[band];
        let weights = &self.weights[at..at + length.next_multiple_of(4)];
        (first, at, weights.as_chunks().0)
    }

    /// The inner product with `values`, which must run on for three places past the last index.
    #[inline(always)]
    pub fn dot(&self, band: usize, values: &[f64]) -> f64 {
        let (first, _, fours) = self.padded(band);
        let mut sum = [0.0; 4];
        for (weights, values) in fours.iter().zip(values[first..].as_chunks::<4>().0) {
            sum = std::array::from_fn(|i| sum[i] + weights[i] * values[i]);
        }
        (sum[0] + sum[2]) + (sum[1] + sum[3])
    }

    /// The indices at which a vector has weights.
    #[inline(always)]
    pub fn support(&self, band: usize) -> Range<usize> {
        let (first, length, _) = self.runs[band];
        first..first + length
    }

    /// Writes the `columns` of a vector times `table`.
    #[inline(always)]
    pub fn mix(
        &self,
        band: usize,
        (table, layout): (&[f64], Layout),
        columns: Range<usize>,
        out: &mut [f64],
    ) {
        let (first, weights) = self.get(band);
        out[columns.clone()].fill(0.0);
        for (j, &weight) in (first..).zip(weights) {
            let (stored, cells) = layout.overlap(j, &columns);
            add_scaled(&mut out[stored], weight, &table[cells]);
        }
    }

    /// Appends a vector, as `get` gives it.
    pub fn push(&mut self, (first, weights): (usize, &[f64])) {
        self.open(first, weights.len())[..weights.len()].copy_from_slice(weights);
    }

    /// Multiplies the last vector by `factor`.
    pub fn scale_last(&mut self, factor: f64) {
        let at = self.runs.last().map_or(0, |run| run.2);
        self.weights[at..].iter_mut().for_each(|w| *w *= factor);
    }

    /// Starts a new vector of zeros.
    #[inline(always)]
    fn open(&mut self, first: usize, length: usize) -> &mut [f64] {
        let at = self.weights.len();
        self.runs.push((first, length, at));
        self.weights.resize(at + length.next_multiple_of(4), 0.0);
        &mut self.weights[at..]
    }
}

/// What the three densities of one piece need, so that evaluating them takes no division.
#[derive(Clone)]
struct Piece {
    /// The reciprocal of the width.
    scale: f64,
    /// The value of the first spline at the start, and of the last at the end.
    corners: [f64; 2],
    /// A third of the factor that normalises each spline.
    thirds: [f64; 3],
    /// The mass of each density before the start.
    passed: [f64; 3],
}

/// The quadratic B-splines on pieces of [0, 1]. Piece i carries splines i, i + 1 and i + 2.
#[derive(Clone)]
pub struct Spline {
    breaks: Vec<f64>,
    pieces: Vec<Piece>,
    /// The integral of each spline before it is normalised.
    pub weights: Vec<f64>,
    /// The running sums of the weights, from 0.
    pub sums: Vec<f64>,
}

impl Spline {
    /// `breaks` rise strictly from 0 to 1.
    pub fn new(breaks: &[f64]) -> Self {
        let pieces = breaks.len() - 1;
        let knot = |i: usize| breaks[i.saturating_sub(2).min(pieces)];
        let span = |from: usize, knots: usize| knot(from + knots) - knot(from);
        let piece = |i: usize| {
            let (width, before) = (span(i + 2, 1), span(i + 1, 1));
            let corners = [width / span(i + 1, 2), width / span(i + 2, 2)];
            Piece {
                scale: width.recip(),
                corners,
                thirds: [i, i + 1, i + 2].map(|j| span(j, 3).recip()),
                passed: [
                    1.0 - corners[0] * (width / span(i, 3)),
                    before / span(i + 1, 2) * (before / span(i + 1, 3)),
                    0.0,
                ],
            }
        };
        let weights: Vec<f64> = (0..pieces + 2).map(|j| span(j, 3) / 3.0).collect();
        let mut sums = vec![0.0];
        weights
            .iter()
            .for_each(|weight| sums.push(sums[sums.len() - 1] + weight));
        Self {
            breaks: breaks.to_vec(),
            pieces: (0..pieces).map(piece).collect(),
            weights,
            sums,
        }
    }

    pub fn count(&self) -> usize {
        self.weights.len()
    }

    #[inline(always)]
    pub(super) fn piece(&self, u: f64) -> usize {
        self.breaks[1..self.breaks.len() - 1].partition_point(|&edge| edge < u)
    }

    /// The means of a piece's three densities between two points of it, as sums of positive terms.
    #[inline(always)]
    fn local(&self, piece: usize, low: f64, high: f64) -> [f64; 3] {
        let (start, end) = (self.breaks[piece], self.breaks[piece + 1]);
        let Piece {
            scale,
            corners: [left, right],
            thirds,
            ..
        } = self.pieces[piece];
        let (t0, t1) = ((low - start) * scale, (high - start) * scale);
        let (s0, s1) = ((end - low) * scale, (end - high) * scale);
        let falling = s0 * (s0 + s1) + s1 * s1;
        let rising = t0 * (t0 + t1) + t1 * t1;
        let arch = s0 * (2.0 * t0 + t1) + s1 * (t0 + 2.0 * t1);
        let middle = falling * (1.0 - left) + arch + rising * (1.0 - right);
        [
            falling * left * thirds[0],
            middle * thirds[1],
            rising * right * thirds[2],
        ]
    }

    /// The values at `u`, which lies in this piece, of the piece's three densities.
    #[inline(always)]
    pub fn at(&self, piece: usize, u: f64) -> [f64; 3] {
        self.local(piece, u, u)
    }

    /// Appends the mean of each density over (low, high], or its value if the ends are equal.
    pub fn push_mean(&self, bands: &mut Bands, low: f64, high: f64) {
        let first = self.piece(low);
        if high <= self.breaks[first + 1] || first + 1 == self.pieces.len() {
            return bands.open(first, 3)[..3].copy_from_slice(&self.local(first, low, high));
        }
        let last = first
            + self.breaks[first + 1..]
                .iter()
                .take_while(|&&edge| edge < high)
                .count();
        let (last, scale) = (last.min(self.pieces.len() - 1), (high - low).recip());
        let out = bands.open(first, last - first + 3);
        for piece in first..=last {
            let (from, to) = (
                low.max(self.breaks[piece]),
                high.min(self.breaks[piece + 1]),
            );
            let share = (to - from) * scale;
            add_scaled(
                &mut out[piece - first..],
                share,
                &self.local(piece, from, to),
            );
        }
    }

    /// The cdfs at `u` of the three densities of its piece. Earlier ones are at 1, later at 0.
    #[inline(always)]
    fn cdfs(&self, piece: usize, u: f64) -> [f64; 3] {
        let (start, passed) = (self.breaks[piece], self.pieces[piece].passed);
        let means = self.local(piece, start, u);
        std::array::from_fn(|i| passed[i] + means[i] * (u - start))
    }

    /// The weights that take four running sums of a mixture, from the place given, to its cdf.
    #[inline(always)]
    pub fn cdf_weights(&self, u: f64) -> (usize, [f64; 4]) {
        let piece = self.piece(u);
        let [a, b, c] = self.cdfs(piece, u);
        (piece, [1.0 - a, a - b, b - c, c])
    }

    /// The `q`-quantile of the mixture with these `weights`, whose running sums from 0 are `sums`.
    pub fn quantile(&self, weights: &[f64], sums: &[f64], q: f64) -> f64 {
        if q <= 0.0 || q >= 1.0 {
            return q.clamp(0.0, 1.0);
        }
        let target = q * sums[self.count()];
        let cdf = |piece: usize, u: f64| sums[piece] + dot(&self.cdfs(piece, u), &weights[piece..]);
        let mut piece = sums[3..self.count()].partition_point(|&sum| sum < target);
        while piece + 3 < self.count() && cdf(piece, self.breaks[piece + 1]) < target {
            piece += 1;
        }
        let (mut low, mut high) = (self.breaks[piece], self.breaks[piece + 1]);
        let mut u = (low + high) / 2.0;
        // Newton's method, which bisects whenever it would leave the bracket.
        for _ in 0..100 {
            let miss = cdf(piece, u) - target;
            let next = u - miss / dot(&self.local(piece, u, u), &weights[piece..]);
            if miss.abs() <= 1e-15 * target || (next - u).abs() <= 1e-15 * u {
                break;
            }
            *(if miss < 0.0 { &mut low } else { &mut high }) = u;
            u = if next > low && next < high {
                next
            } else {
                (low + high) / 2.0
            };
        }
        u
    }
}
