//! The likelihood of one path, while the other is held fixed or when it gives both g and h.
//!
//! Observation i contributes log(1 + (x_i - m) h_i), where x_i is the mean of φ(W) over its
//! span and m the mean over all time. A local move changes few x_i, but also m and with it every
//! term. So the total is kept as a Taylor polynomial in m with a bound on the remainder, and
//! all the data are visited only when the bound leaves a decision open. Decisions are exact.

use std::ops::{Add, Range, Sub};

use super::model::{Data, Model};
use super::readings::{Met, Readings};
use crate::series::likelihood::log_of_lanes;

/// Σ log f, Σ r, Σ r² and Σ |r|³, with f the density and r = h / f at an anchor for m.
#[derive(Clone, Copy, Default)]
struct Sums([f64; 4]);

impl Add for Sums {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|k| self.0[k] + other.0[k]))
    }
}

impl Sub for Sums {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|k| self.0[k] - other.0[k]))
    }
}

impl Sums {
    /// Those of the density 1 + `scale` g h where m centres both, with terms that stand for r² and
    /// |r|³ in `bounds`: a shift d multiplies the density by 1 - r d + q d².
    fn of_pair(g: f64, h: f64, scale: f64) -> Self {
        let density = 1.0 + scale * g * h;
        let q = scale / density;
        let r = q * (g + h);
        let most = r.abs() + q;
        Self([
            density.ln(),
            r,
            r * r - 2.0 * q,
            most * most * (most + 0.75),
        ])
    }

    fn times(self, count: f64) -> Self {
        Self(self.0.map(|term| count * term))
    }

    /// Bounds on the log-likelihood when m exceeds the anchor by `shift`.
    fn bounds(self, shift: f64, concave: bool) -> (f64, f64) {
        let [log, first, second, third] = self.0;
        let (tangent, cubes) = (log - shift * first, (shift * shift * shift * third).abs());
        // Below this, every |shift r| < 1/2, and the remainder is at most 2/3 of its cube.
        if cubes < 0.125 {
            let centre = tangent - shift * shift * second / 2.0;
            (centre - cubes * (2.0 / 3.0), centre + cubes * (2.0 / 3.0))
        } else {
            (
                f64::NEG_INFINITY,
                if concave { tangent } else { f64::INFINITY },
            )
        }
    }
}

#[multiversion::multiversion(targets = "simd")]
fn unit_sums(x: &[f64], h: &[f64], anchor: f64) -> Sums {
    const LANES: usize = 4;
    let mut total = Sums::default();
    // A density lies between 2^-33 and 2, so 16 of them multiply without underflow.
    for (x, h) in x.chunks(16 * LANES).zip(h.chunks(16 * LANES)) {
        let (mut product, mut powers) = ([1.0; LANES], [[0.0; LANES]; 3]);
        let mut gather = |lane: usize, x: f64, h: f64| {
            let density = 1.0 + (x - anchor) * h;
            let ratio = h / density;
            product[lane] *= density;
            powers[0][lane] += ratio;
            powers[1][lane] += ratio * ratio;
            powers[2][lane] += ratio * ratio * ratio.abs();
        };
        let ((x, x_rest), (h, h_rest)) = (x.as_chunks::<LANES>(), h.as_chunks::<LANES>());
        for (x, h) in x.iter().zip(h) {
            (0..LANES).for_each(|lane| gather(lane, x[lane], h[lane]));
        }
        x_rest
            .iter()
            .zip(h_rest)
            .for_each(|(&x, &h)| gather(0, x, h));
        let [first, second, third] = powers.map(|lanes| lanes.iter().sum());
        total = total + Sums([log_of_lanes(&product), first, second, third]);
    }
    total
}

pub struct Likelihood<'a> {
    readings: Readings<'a>,
    counts: Option<Vec<f64>>,
    /// The other factor of each reading; or, if the path gives both, the reading that it is.
    h: Vec<f64>,
    partners: Option<Vec<usize>>,
    scale: f64,
    anchor: f64,
    sums: Sums,
}

impl<'a> Likelihood<'a> {
    pub fn new(model: &'a Model, low: &[f64], high: &[f64], counts: Option<&[f64]>) -> Self {
        let readings = Readings::new(model, low, high);
        let rows = readings.rows.iter();
        Self {
            counts: counts.map(|counts| rows.map(|row| counts[row % counts.len()]).collect()),
            readings,
            h: vec![0.0; low.len()],
            partners: None,
            scale: 0.0,
            anchor: 0.0,
            sums: Sums::default(),
        }
    }

    /// For a path that gives both g and h, so that each observation reads it twice.
    pub fn shared(model: &'a Model, data: Data) -> Self {
        let [u, v] = data.spans;
        let (low, high) = ([u.0, v.0].concat(), [u.1, v.1].concat());
        let mut shared = Self::new(model, &low, &high, data.counts);
        let (rows, mut places) = (&shared.readings.rows, vec![0; low.len()]);
        (0..)
            .zip(rows)
            .for_each(|(place, &row)| places[row] = place);
        let partner = |row| places[(row + u.0.len()) % low.len()];
        shared.partners = Some(rows.iter().map(partner).collect());
        shared
    }

    /// Reads the path afresh.
    pub fn read(&mut self, levels: &[u16]) {
        self.readings.read(levels);
    }

    /// Takes h from the other path. `by_row` is room for one number a row.
    pub fn condition_on(&mut self, Self { readings, .. }: &Self, by_row: &mut [f64]) {
        for (&row, x) in readings.rows.iter().zip(&readings.x) {
            by_row[row] = x - readings.mean;
        }
        for (h, &row) in self.h.iter_mut().zip(&self.readings.rows) {
            *h = by_row[row];
        }
    }

    /// Multiplies the h just taken by `scale`, and returns the log-likelihood.
    pub fn start(&mut self, scale: f64) -> f64 {
        self.h.iter_mut().for_each(|h| *h *= scale);
        self.scale = scale;
        self.anchor_here();
        self.sums.0[0]
    }

    /// About Σ h², which measures how much the data say. It does not depend on this path.
    pub fn information(&self) -> f64 {
        let square = |i: usize| match self.partners {
            None => self.h[i] * self.h[i],
            Some(_) => self.scale * self.scale / 8.0,
        };
        (0..self.h.len()).map(|i| self.count(i) * square(i)).sum()
    }

    pub fn exact(&mut self) -> f64 {
        if self.anchor != self.readings.mean {
            self.anchor_here();
        }
        self.sums.0[0]
    }

    fn count(&self, i: usize) -> f64 {
        self.counts.as_ref().map_or(1.0, |counts| counts[i])
    }

    fn anchor_here(&mut self) {
        self.anchor = self.readings.mean;
        self.sums = self.all_sums(self.anchor);
    }

    fn all_sums(&self, anchor: f64) -> Sums {
        self.sums_of(&[0..self.h.len(), 0..0], anchor)
    }

    /// Over the observations that have a reading in `met`.
    fn sums_of(&self, met: &Met, anchor: f64) -> Sums {
        let x = &self.readings.x;
        let term = |i: usize| match &self.partners {
            Some(partners) if partners[i] < i && met.iter().any(|r| r.contains(&partners[i])) => {
                Sums::default()
            }
            Some(partners) => Sums::of_pair(x[i] - anchor, x[partners[i]] - anchor, self.scale),
            None => {
                let density = 1.0 + (x[i] - anchor) * self.h[i];
                let r = self.h[i] / density;
                Sums([density.ln(), r, r * r, r * r * r.abs()])
            }
        };
        let add = |total: Sums, range: Range<usize>| match (&self.counts, &self.partners) {
            _ if range.is_empty() => total,
            (None, None) => total + unit_sums(&x[range.clone()], &self.h[range], anchor),
            _ => range.fold(total, |total, i| total + term(i).times(self.count(i))),
        };
        met.iter().cloned().fold(Sums::default(), add)
    }

    /// Moves from the levels `old` to `new`, which differ only within `blocks`, if the
    /// log-likelihood gains more than `least`.
    pub fn accept(&mut self, blocks: Range<usize>, old: &[u16], new: &[u16], least: f64) -> bool {
        let (met, concave) = (
            self.readings.prepare(blocks, old, new),
            self.partners.is_none(),
        );
        let now = self.sums.bounds(self.readings.mean - self.anchor, concave);
        let before = self.sums_of(&met, self.anchor);
        self.readings.exchange(&met);
        let mean = self.readings.mean;
        let sums = self.sums - before + self.sums_of(&met, self.anchor);
        let then = sums.bounds(mean - self.anchor, concave);
        if then.0 - now.1 > least {
            self.sums = sums;
            return true;
        }
        let open = (then.1 - now.0 >= least).then(|| self.all_sums(mean));
        self.readings.exchange(&met);
        let Some(sums) = open.filter(|sums| sums.0[0] - self.exact() > least) else {
            return false;
        };
        self.readings.exchange(&met);
        (self.sums, self.anchor) = (sums, mean);
        true
    }
}
