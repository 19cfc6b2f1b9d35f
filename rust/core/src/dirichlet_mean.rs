//! The cdf of a Dirichlet mean, by inverting its transform along a contour of descent.
//!
//! With independent gamma variables G of shapes α, the mean Σ G w / Σ G is below z when
//! Σ G d < 0, for d = w − z. Its transform is L(τ) = ∏ (1 + τ d)^(−α), so the probability is
//! (1/π) Im ∫ L(τ) dτ/τ, from a point of the positive axis up to infinity. On the imaginary axis
//! this is the formula of Regazzini, Guglielmi and Di Nunno, whose integrand may swing thousands
//! of times before it dies. Here the path starts at the saddle and bends downhill, so it does not.

use std::array::from_fn;
use std::f64::consts::PI;

use faer::c64;
use multiversion::multiversion;

/// The number of nodes in a panel.
pub const ORDER: usize = 9;

/// The Gauss–Lobatto nodes on [0, 1].
pub const NODES: [f64; ORDER] = [
    0.0,
    0.050_121_002_294_269_92,
    0.161_406_860_244_631_1,
    0.318_441_268_086_910_9,
    0.5,
    0.681_558_731_913_089_1,
    0.838_593_139_755_368_9,
    0.949_878_997_705_73,
    1.0,
];

/// Their weights, which sum to 1.
pub const WEIGHTS: [f64; ORDER] = [
    1.0 / 72.0,
    0.082_747_680_780_402_76,
    0.137_269_356_250_080_87,
    0.173_214_255_486_523_17,
    0.185_759_637_188_208_6,
    0.173_214_255_486_523_17,
    0.137_269_356_250_080_87,
    0.082_747_680_780_402_76,
    1.0 / 72.0,
];

const TERMS: usize = 48;
const LANES: usize = 8;
const TOLERANCE: f64 = 1e-12;
/// Distances from z below this share of the greatest count as 0, so that no square overflows.
const TINY: f64 = 1e-130;
const MAX_SPLITS: usize = 4096;

/// The parameter of a Dirichlet process on the line, for any concentration c.
///
/// `values[s]` carries `counts[s] + c × shares[s]`. Panel p carries `c × mass[p]`, spread as the
/// image of a uniform variable under the polynomial that takes `panels[p]` at `NODES`.
pub struct Measure<'a> {
    pub values: &'a [f64],
    pub counts: &'a [f64],
    pub shares: &'a [f64],
    pub panels: &'a [[f64; ORDER]],
    pub mass: &'a [f64],
}

impl Measure<'_> {
    /// The probability that the mean of the process is at most `z`.
    pub fn cdf(&self, concentration: f64, z: f64) -> f64 {
        let mut gaps = Gaps::default();
        for ((value, count), share) in self.values.iter().zip(self.counts).zip(self.shares) {
            gaps.push_atom(value - z, count + concentration * share);
        }
        for (panel, mass) in self.panels.iter().zip(self.mass) {
            gaps.push_panel(panel.map(|value| value - z), concentration * mass);
        }
        let (low, high) = range(&gaps.d);
        if high <= 0.0 {
            return 1.0;
        }
        if low >= 0.0 {
            return 0.0;
        }
        // The smaller side is the one that is found to relative accuracy.
        let below_mean = gaps.atoms().map(|(d, alpha)| alpha * d).sum::<f64>() > 0.0;
        let unit = high.max(-low) * if below_mean { 1.0 } else { -1.0 };
        for d in &mut gaps.d {
            *d /= unit;
        }
        let side = gaps.probability_of_negative_sum().clamp(0.0, 1.0);
        if below_mean { side } else { 1.0 - side }
    }
}

/// Atoms `alpha` at the distances `d`; `panels` says where the nodes of each panel begin.
#[derive(Default)]
struct Gaps {
    d: Vec<f64>,
    alpha: Vec<f64>,
    panels: Vec<usize>,
    splits: usize,
}

impl Gaps {
    fn atoms(&self) -> impl Iterator<Item = (f64, f64)> {
        self.d.iter().copied().zip(self.alpha.iter().copied())
    }

    fn push_atom(&mut self, d: f64, alpha: f64) {
        if alpha > 0.0 {
            self.d.push(d);
            self.alpha.push(alpha);
        }
    }

    fn push_panel(&mut self, d: [f64; ORDER], alpha: f64) {
        if d == [d[0]; ORDER] {
            self.push_atom(d[0], alpha);
        } else if alpha > 0.0 {
            self.panels.push(self.d.len());
            self.d.extend(d);
            self.alpha.extend(WEIGHTS.map(|weight| weight * alpha));
        }
    }

    /// Halves the panels that come near d = −1/τ, where log(1 + τ d) is singular, and that weigh
    /// more than `negligible`. No new node leaves `bounds`.
    fn refine(&mut self, tau: c64, negligible: f64, bounds: (f64, f64)) {
        let pole = -tau.inv();
        let mut next = 0;
        while next < self.panels.len() && self.splits < MAX_SPLITS {
            let nodes = self.panels[next]..self.panels[next] + ORDER;
            let d: [f64; ORDER] = from_fn(|i| self.d[nodes.start + i]);
            let alpha = self.alpha[nodes.start] / WEIGHTS[0];
            let (low, high) = range(&d);
            let distance = (pole - pole.re.clamp(low, high)).norm();
            if alpha <= negligible || high - low <= 0.7 * distance {
                next += 1;
                continue;
            }
            let half = |start: f64| {
                NODES.map(|x| interpolate(&d, start + x / 2.0).clamp(bounds.0, bounds.1))
            };
            self.d[nodes.clone()].copy_from_slice(&half(0.0));
            self.alpha[nodes].iter_mut().for_each(|a| *a /= 2.0);
            self.push_panel(half(0.5), alpha / 2.0);
            self.splits += 1;
        }
    }

    /// A point near the minimum of L(τ)/τ on (0, `limit`].
    fn saddle(&self, limit: f64) -> f64 {
        // The slope and curvature of log(L/τ), in units of τ.
        let shape = |tau: f64| {
            self.atoms().fold((-1.0, 1.0), |(slope, curve), (d, a)| {
                let r = tau * d / (1.0 + tau * d);
                (slope - a * r, curve + a * r * r)
            })
        };
        let (drift, spread) = self
            .atoms()
            .fold((0.0, 0.0), |(m, v), (d, a)| (m + a * d, v + a * d * d));
        let (mut low, mut high) = (spread.sqrt().recip().min(limit) / 4.0, limit);
        let mut tau = (drift / spread + spread.sqrt().recip()).clamp(low, high);
        while high > low * (1.0 + 1e-9) {
            let (slope, curve) = shape(tau);
            if slope * slope < curve / 4.0 {
                break;
            }
            (low, high) = if slope < 0.0 { (tau, high) } else { (low, tau) };
            let newton = tau * (1.0 - slope / curve);
            let near = low < newton && newton < high && (slope / curve).abs() < 0.25;
            tau = if near { newton } else { (low * high).sqrt() };
        }
        tau
    }

    /// P(Σ G d < 0), for distances of at most 1 whose weighted sum is not negative.
    fn probability_of_negative_sum(mut self) -> f64 {
        let bounds = range(&self.d);
        if bounds.0 > -TINY {
            return 0.0;
        }
        // Far in a tail the saddle lies close to the pole, and a start short of it would cancel.
        let start = self.saddle(-0.999 / bounds.0);
        let mut tau = c64::new(start, 0.0);
        self.refine(tau, TOLERANCE, bounds);
        let height = (-self
            .atoms()
            .map(|(d, a)| a * (start * d).ln_1p())
            .sum::<f64>())
        .exp();
        if height == 0.0 {
            return 0.0;
        }
        // Both are relative to the height at the start: log L, and the integral so far.
        let (mut level, mut total) = (c64::new(0.0, 0.0), c64::new(0.0, 0.0));
        loop {
            let series = Series::about(tau, &self.d, &self.alpha);
            let step = series.descent();
            for (x, weight) in NODES.into_iter().zip(WEIGHTS) {
                total += (level + series.at(step * x)).exp() * step / (step * x + 1.0) * weight;
            }
            level += series.at(step);
            tau *= step + 1.0;
            let size = level.re.exp();
            if size.is_nan() || size < TOLERANCE / 10.0 {
                return height * total.im / PI;
            }
            self.refine(tau, TOLERANCE / size, bounds);
            let distant = || self.atoms().filter(|(d, _)| d.abs() > TINY);
            let scale = tau.norm() * TOLERANCE / size;
            if distant().all(|(d, alpha)| d.abs() * scale > alpha) {
                // From here on L is a power of τ.
                let power: f64 = distant().map(|(_, alpha)| alpha).sum();
                return height * (total + level.exp() / power).im / PI;
            }
        }
    }
}

/// log L(τ (1 + x)) − log L(τ), as a power series in x that is exact for |x| ≤ `radius`.
struct Series {
    coefficients: [c64; TERMS],
    radius: f64,
    direction: c64,
}

impl Series {
    fn about(tau: c64, d: &[f64], alpha: &[f64]) -> Self {
        let (mut largest, mut spread) = (1.0f64, 1.0);
        for (d, alpha) in d.iter().zip(alpha) {
            let size = (tau * d).norm_sqr() / (tau * d + 1.0).norm_sqr();
            largest = largest.max(size);
            spread += alpha * size;
        }
        let radius = (0.5 / largest.sqrt()).min(2.0 / f64::sqrt(spread));
        let sums = power_sums(tau, radius, d, alpha);
        Self {
            coefficients: from_fn(|k| sums[k] / (k + 1) as f64),
            radius,
            direction: tau / tau.norm(),
        }
    }

    fn at(&self, x: c64) -> c64 {
        let x = x / self.radius;
        let zero = c64::new(0.0, 0.0);
        self.coefficients.iter().rfold(zero, |sum, c| (sum + c) * x)
    }

    /// The relative step, straight up or 30° to a side, that lowers |L/τ| most.
    fn descent(&self) -> c64 {
        let length = self.radius * (4.0 / self.coefficients[0].norm()).min(1.0);
        let height = |x: c64| self.at(x).re - (x + 1.0).norm().ln();
        [1.0 / 2.0, 1.0 / 3.0, 2.0 / 3.0]
            .map(|turn| c64::from_polar(length, turn * PI) / self.direction)
            .into_iter()
            .min_by(|&a, &b| height(a).total_cmp(&height(b)))
            .expect("three directions")
    }
}

/// Σ α r^k for k = 1, 2, …, where r = −radius × τ d / (1 + τ d) is at most ½ in size.
#[multiversion(targets = "simd")]
fn power_sums(tau: c64, radius: f64, d: &[f64], alpha: &[f64]) -> [c64; TERMS] {
    let padded = |part: &[f64]| -> [f64; LANES] { from_fn(|i| *part.get(i).unwrap_or(&0.0)) };
    let negligible = (TOLERANCE / d.len() as f64).powi(2);
    let mut sums = [[[0.0; LANES]; 2]; TERMS];
    for (d, alpha) in d.chunks(LANES).zip(alpha.chunks(LANES)) {
        let ratios = padded(d).map(|d| -radius * tau * d / (tau * d + 1.0));
        let (x, y) = (ratios.map(|r| r.re), ratios.map(|r| r.im));
        let (mut re, mut im) = (padded(alpha), [0.0; LANES]);
        for group in sums.chunks_exact_mut(4) {
            for [sum_re, sum_im] in group {
                for i in 0..LANES {
                    (re[i], im[i]) = (re[i] * x[i] - im[i] * y[i], re[i] * y[i] + im[i] * x[i]);
                    sum_re[i] += re[i];
                    sum_im[i] += im[i];
                }
            }
            if (0..LANES).all(|i| re[i] * re[i] + im[i] * im[i] < negligible) {
                break;
            }
        }
    }
    sums.map(|[re, im]| c64::new(re.iter().sum(), im.iter().sum()))
}

fn range(values: &[f64]) -> (f64, f64) {
    let empty = (f64::INFINITY, f64::NEG_INFINITY);
    values
        .iter()
        .fold(empty, |(low, high), &v| (low.min(v), high.max(v)))
}

/// The polynomial through `values` at `NODES`, by the barycentric formula.
fn interpolate(values: &[f64; ORDER], x: f64) -> f64 {
    if let Some(node) = NODES.iter().position(|&node| node == x) {
        return values[node];
    }
    let terms: [f64; ORDER] = from_fn(|i| {
        let sign = if i % 2 == 0 { 1.0 } else { -1.0 };
        sign * WEIGHTS[i].sqrt() / (x - NODES[i])
    });
    terms.iter().zip(values).map(|(t, v)| t * v).sum::<f64>() / terms.iter().sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rule_is_exact_for_polynomials() {
        let moment: f64 = NODES.iter().zip(WEIGHTS).map(|(x, w)| w * x.powi(15)).sum();
        assert!((moment - 1.0 / 16.0).abs() < 1e-15);
        assert!((interpolate(&NODES.map(|x| x.powi(8)), 0.7) - 0.7f64.powi(8)).abs() < 1e-14);
    }

    #[test]
    fn two_atoms_give_a_power_law_at_any_shape() {
        for shape in [1e-3, 0.5, 7.0, 500.0] {
            let measure = Measure {
                values: &[0.0, 1.0],
                counts: &[1.0, shape],
                shares: &[0.0, 0.0],
                panels: &[],
                mass: &[],
            };
            for z in [0.3f64, 0.9, 0.999] {
                assert!((measure.cdf(1.0, z) / z.powf(shape) - 1.0).abs() < 1e-9);
            }
        }
    }
}
