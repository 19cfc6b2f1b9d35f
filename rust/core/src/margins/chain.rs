//! Metropolis-Hastings moves on a random margin, under the likelihood of any copula.

use std::ops::Range;
use std::sync::Arc;

use multiversion::multiversion;
use rand::RngExt;
use rand_distr::{StandardNormal, StudentT};

use super::layout::{Layout, State};
use super::log_density;
use crate::numeric::variates::{Stream, accept, beta_shares, gamma_variate, stream};

/// The degrees of freedom of proposals that ignore the current place.
const FREEDOM: f64 = 5.0;

#[derive(Clone, Copy)]
pub enum Move {
    /// The middle knot moves, and the blocks between it and the outer two stretch to follow.
    /// The number is the log odds of proposing the way back.
    Stretch([usize; 3], f64),
    /// A block gets new proportions.
    Redraw(usize),
    /// A tied cell gets another row on top.
    Top(usize),
    /// The base's masses grow or thin out with a new concentration.
    Concentration,
}

/// What the warm-up has learned of the logit of a knot's place between its two outer knots.
#[derive(Clone, Copy)]
struct Tuning {
    knots: [usize; 3],
    centre: f64,
    step: f64,
}

pub struct Chain {
    pub layout: Arc<Layout>,
    pub now: State,
    /// The same as `now`, but for the proposals that wait to be settled.
    pub next: State,
    pub rng: Stream,
    /// The levels of a binary tree over the knots. Moves on one level share no row.
    levels: Vec<Vec<Tuning>>,
    /// The log density of each row in `now`; empty if it is not known.
    row_logs: Vec<f64>,
    /// Which half of the kinds of move was made last.
    odd: bool,
}

/// The spans of all the rows, as `Layout::spans` gives them.
pub type Spans = (Option<Vec<f64>>, Vec<f64>);

impl Chain {
    pub fn new(layout: Arc<Layout>, concentration: f64, seed: u64) -> Self {
        let mut rng = stream(seed);
        let now = layout.start(concentration, &mut rng);
        let (levels, row_logs, next) = (Vec::new(), Vec::new(), now.clone());
        let mut chain = Self {
            layout,
            now,
            next,
            rng,
            levels,
            row_logs,
            odd: false,
        };
        let mut parts = vec![(0, chain.layout.blocks())];
        loop {
            parts.retain(|(low, high)| high - low > 1);
            if parts.is_empty() {
                return chain;
            }
            let tuning = |&(low, high): &(usize, usize)| {
                let knots = [low, (low + high) / 2, high];
                Tuning {
                    knots,
                    centre: chain.logit(knots),
                    step: 2.0 * chain.spread(knots),
                }
            };
            let level: Vec<Tuning> = parts.iter().map(tuning).collect();
            parts = level
                .iter()
                .flat_map(|t| [(t.knots[0], t.knots[1]), (t.knots[1], t.knots[2])])
                .collect();
            chain.levels.push(level);
        }
    }

    pub fn logit(&self, knots: [usize; 3]) -> f64 {
        let [low, middle, high] = knots.map(|k| self.now.heights[k]);
        ((middle - low) / (high - middle)).ln()
    }

    /// Roughly the standard deviation of `logit` under the margin's own law.
    pub fn spread(&self, [low, middle, high]: [usize; 3]) -> f64 {
        let shape = |blocks| self.layout.shape(&self.now, blocks).max(0.25);
        (1.0 / shape(low..middle) + 1.0 / shape(middle..high)).sqrt()
    }

    /// Proposes to multiply the odds of the middle knot's place by `exp(shift)`.
    pub fn stretch(&mut self, knots: [usize; 3], shift: f64, back: f64) -> Move {
        let (now, next) = (&self.now.heights, &mut self.next.heights);
        let [low, middle, high] = knots.map(|k| now[k]);
        // A longer shift would leave the range in which heights can be told apart.
        let factor = if shift.abs() < 30.0 { shift.exp() } else { 1.0 };
        let right = (high - low) / (factor * (middle - low) + (high - middle));
        for k in knots[0] + 1..=knots[1] {
            next[k] = (low + factor * right * (now[k] - low)).min(high);
        }
        for k in knots[1] + 1..knots[2] {
            next[k] = (high - right * (high - now[k])).max(next[knots[1]]);
        }
        Move::Stretch(knots, back)
    }

    /// Knots and shifts for `stretch`, of every width and length. They need no tuning.
    pub fn random_stretches(&mut self, rounds: usize) -> Vec<([usize; 3], f64)> {
        let (blocks, mut stretches) = (self.layout.blocks(), Vec::new());
        for _ in 0..rounds {
            for width in (0..)
                .map(|power| 1 << power)
                .take_while(|&width| width < blocks)
            {
                for _ in 0..(blocks / width).isqrt() {
                    let middle = self.rng.random_range(1..blocks);
                    let [left, right] = [(); 2].map(|()| self.rng.random_range(width..2 * width));
                    let knots = [
                        middle.saturating_sub(left),
                        middle,
                        (middle + right).min(blocks),
                    ];
                    // Long steps jump between modes, and short ones work within one.
                    let size = self.rng.random_range(-2.0..2.0f64);
                    stretches.push((knots, self.spread(knots) * size * size.abs()));
                }
            }
        }
        stretches
    }

    pub fn redraw(&mut self, block: usize) -> Move {
        self.layout.redraw(&mut self.next, block, &mut self.rng);
        Move::Redraw(block)
    }

    pub fn redraw_top(&mut self, cell: usize) -> Move {
        self.layout.redraw_top(&mut self.next, cell, &mut self.rng);
        Move::Top(cell)
    }

    /// Proposes a concentration that was drawn given the margin's own values.
    ///
    /// The masses are scaled up to a gamma process, which gains an independent part or loses a
    /// Beta share. That keeps a Dirichlet law, so the likelihood and any tilt alone decide.
    pub fn reconcentrate(&mut self, concentration: f64) -> Move {
        let Self {
            layout,
            now,
            next,
            rng,
            ..
        } = self;
        let total = gamma_variate(rng, layout.shape(now, 0..layout.blocks()));
        let change = concentration - now.concentration;
        let mut mass = |cell: usize| {
            let mass = total * (layout.height(now, cell + 1) - layout.height(now, cell));
            let (count, base) = (layout.law.counts[cell], layout.law.base[cell]);
            if change >= 0.0 {
                mass + gamma_variate(rng, change * base)
            } else if mass > 0.0 {
                mass * beta_shares(rng, count + concentration * base, -change * base).0
            } else {
                0.0
            }
        };
        let mut block = |b: usize| {
            let mut base = 0.0;
            let total = next.set_within(layout.cells(b..b + 1), |cell| {
                let mass = mass(cell);
                base += if layout.law.counts[cell] > 0.0 {
                    0.0
                } else {
                    mass
                };
                mass
            });
            next.base_shares[b] = base / total;
            total
        };
        let masses: Vec<f64> = (0..layout.blocks()).map(&mut block).collect();
        next.set_masses(&masses);
        next.concentration = concentration;
        Move::Concentration
    }

    /// The blocks in which a move changes anything.
    pub fn blocks(&self, proposal: Move) -> Range<usize> {
        match proposal {
            Move::Stretch([low, _, high], _) => low..high,
            Move::Redraw(block) => block..block + 1,
            Move::Top(cell) => self.layout.block_of(cell)..self.layout.block_of(cell) + 1,
            Move::Concentration => 0..self.layout.blocks(),
        }
    }

    fn rows(&self, proposal: Move) -> Range<usize> {
        self.layout.rows(match proposal {
            Move::Top(cell) => cell..cell + 1,
            _ => self.layout.cells(self.blocks(proposal)),
        })
    }

    /// The log odds of accepting a proposal, but for the likelihood.
    pub fn own_ratio(&self, proposal: Move) -> f64 {
        match proposal {
            Move::Stretch(knots, back) => {
                back + self.layout.stretch_ratio(&self.now, &self.next, knots)
            }
            Move::Redraw(block) => self.layout.redraw_ratio(&self.now, &self.next, block),
            Move::Top(_) => 0.0,
            Move::Concentration => {
                self.layout
                    .tilt_ratio(&self.now, &self.next, self.blocks(proposal))
            }
        }
    }

    /// Accepts or rejects a proposal, given the change that it makes to the log-likelihood.
    pub fn settle(&mut self, proposal: Move, change: f64) -> bool {
        let ratio = self.own_ratio(proposal) + change;
        let accepted = ratio.is_finite() && accept(&mut self.rng, ratio);
        self.finish(proposal, accepted);
        accepted
    }

    /// Makes the two states agree again.
    pub fn finish(&mut self, proposal: Move, accepted: bool) {
        let (blocks, rows) = (self.blocks(proposal), self.rows(proposal));
        let (from, to) = match accepted {
            true => (&self.next, &mut self.now),
            false => (&self.now, &mut self.next),
        };
        match proposal {
            Move::Stretch(..) => to.heights[blocks.clone()].copy_from_slice(&from.heights[blocks]),
            Move::Redraw(block) => {
                let cells = self.layout.cells(blocks);
                to.within[cells.clone()].copy_from_slice(&from.within[cells]);
                to.base_shares[block] = from.base_shares[block];
            }
            Move::Top(_) => to.on_top[rows.clone()].copy_from_slice(&from.on_top[rows]),
            Move::Concentration => to.clone_from(from),
        }
    }

    /// Drops the rows' densities, which no longer hold if the copula or the other margin moved.
    pub fn forget(&mut self) {
        self.row_logs.clear();
    }

    /// Settles proposals that share no row, on one evaluation of the density at every row.
    fn settle_all<E>(
        &mut self,
        proposals: &[Move],
        likelihood: &mut Likelihood<E>,
    ) -> Result<Vec<bool>, E> {
        if proposals.is_empty() {
            return Ok(Vec::new());
        }
        let logs = likelihood.row_logs(&self.layout, &self.next)?;
        let settle = |&proposal: &Move| {
            let rows = self.rows(proposal);
            let change = rows.clone().map(|row| logs[row] - self.row_logs[row]).sum();
            let accepted = self.settle(proposal, change);
            if accepted {
                self.row_logs[rows.clone()].copy_from_slice(&logs[rows]);
            }
            accepted
        };
        Ok(proposals.iter().map(settle).collect())
    }

    /// Makes each kind of move once, or every other kind in turn if the likelihood is `dear`.
    ///
    /// `gain` is the rate of tuning, and 0 after the warm-up.
    pub fn sweep<E>(
        &mut self,
        likelihood: &mut Likelihood<E>,
        concentration: Option<f64>,
        gain: f64,
    ) -> Result<(), E> {
        let (layout, depth) = (Arc::clone(&self.layout), self.levels.len());
        if self.row_logs.is_empty() {
            self.row_logs = likelihood.row_logs(&layout, &self.now)?;
        }
        self.odd = likelihood.dear && !self.odd;
        for kind in (usize::from(self.odd)..depth + 3).step_by(1 + usize::from(likelihood.dear)) {
            let proposals: Vec<Move> = match kind.checked_sub(depth) {
                None => {
                    self.stretch_level(kind, likelihood, gain)?;
                    continue;
                }
                Some(0) => (0..layout.blocks()).map(|b| self.redraw(b)).collect(),
                Some(1) => concentration
                    .iter()
                    .map(|&c| self.reconcentrate(c))
                    .collect(),
                Some(_) => layout
                    .tied
                    .iter()
                    .map(|&cell| self.redraw_top(cell))
                    .collect(),
            };
            self.settle_all(&proposals, likelihood)?;
        }
        Ok(())
    }

    /// Each knot takes a random step, or a fresh place from a Student law about its centre.
    fn stretch_level<E>(
        &mut self,
        depth: usize,
        likelihood: &mut Likelihood<E>,
        gain: f64,
    ) -> Result<(), E> {
        let fresh = self.rng.random_bool(if gain > 0.0 { 0.4 } else { 0.8 });
        let student = StudentT::new(FREEDOM).expect("the degrees of freedom are positive");
        let mut level = std::mem::take(&mut self.levels[depth]);
        let propose = |&Tuning {
                           knots,
                           centre,
                           step,
                       }: &Tuning| {
            if !fresh {
                let shift = step * self.rng.sample::<f64, _>(StandardNormal);
                return self.stretch(knots, shift, 0.0);
            }
            // The best random step is 2.4 standard deviations long.
            let scale = step / 2.4;
            let (from, to) = (
                (self.logit(knots) - centre) / scale,
                self.rng.sample(student),
            );
            let odds = (FREEDOM + to * to) / (FREEDOM + from * from);
            self.stretch(
                knots,
                scale * (to - from),
                0.5 * (FREEDOM + 1.0) * odds.ln(),
            )
        };
        let proposals: Vec<Move> = level.iter().map(propose).collect();
        let outcome = self.settle_all(&proposals, likelihood).map(|accepted| {
            for (tuning, accepted) in level.iter_mut().zip(accepted).filter(|_| gain > 0.0) {
                tuning.centre += gain * (self.logit(tuning.knots) - tuning.centre);
                if !fresh {
                    tuning.step *= (2.5 * gain * (f64::from(accepted) - 0.44)).exp();
                }
            }
        });
        self.levels[depth] = level;
        outcome
    }
}

/// The copula's density at every row, and how often each row counts; both in the caller's order.
pub struct Likelihood<'a, E> {
    pub density: &'a mut dyn FnMut(Spans) -> Result<Vec<f64>, E>,
    pub weights: &'a [f64],
    pub dear: bool,
}

impl<E> Likelihood<'_, E> {
    fn row_logs(&mut self, layout: &Layout, state: &State) -> Result<Vec<f64>, E> {
        let mut logs = (self.density)(layout.spans(state))?;
        take_logs(&mut logs, self.weights);
        Ok(layout.order.iter().map(|&row| logs[row]).collect())
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn take_logs(densities: &mut [f64], weights: &[f64]) {
    for (value, weight) in densities.iter_mut().zip(weights) {
        *value = weight * log_density(*value);
    }
}
