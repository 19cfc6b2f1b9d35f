//! A chain's moves of the hyperparameters and of the model.

use std::sync::Arc;

use rand::RngExt;
use rand_distr::StandardNormal;

use super::chain::Chain;
use super::data::Data;
use super::family::Model;
use super::quadratic::Conditional;
use super::state::State;
use crate::numeric::variates::normals;
use crate::numeric::variates::{accept, exponential};
use crate::numeric::{add_scaled, dot};

impl Chain {
    /// The state at the current position under another model or other hyperparameters.
    fn moved(&self, data: &Data, model: usize, given: Conditional) -> Option<State> {
        let near = if model == self.state.model {
            &self.state.work
        } else {
            &self.family.model(model).mode
        };
        State::new(model, given, self.state.position.clone(), near).evaluated(&self.family, data)
    }

    /// Moves the hyperparameters with the coefficients held, which leaves the likelihood alone.
    pub(super) fn rescale(&mut self, data: &Data) -> Option<()> {
        let (model, old) = (self.family.model(self.state.model), &self.state.given);
        let coefficients = &self.state.work.point[..old.sd.len()];
        let hyper = model
            .quadratic
            .scales
            .walk(old.hyper.clone(), coefficients, &mut self.rng)?;
        let (mut state, given) = (self.state.clone(), model.quadratic.conditional(hyper)?);
        given.whiten(coefficients, &mut state.position);
        state.given = Arc::new(given);
        self.state = state.evaluated(&self.family, data)?;
        Some(())
    }

    /// A model, with chances in proportion to the exponential of `log_odds`.
    fn choose(&mut self, log_odds: impl Fn(&Model) -> f64) -> Option<usize> {
        let lots = self
            .family
            .models
            .iter()
            .map(|model| log_odds(model) - exponential(&mut self.rng).ln());
        Some(lots.enumerate().max_by(|a, b| a.1.total_cmp(&b.1))?.0)
    }

    /// Proposes a model, hyperparameters and coefficients from the prior.
    pub(super) fn redraw(&mut self, data: &Data) -> Option<f64> {
        let target = self.choose(|(_, log_prior)| *log_prior)?;
        let model = self.family.model(target);
        let given = model
            .quadratic
            .conditional(normals(&mut self.rng, model.hyper().len()))?;
        let coefficients: Vec<f64> = given
            .sd
            .iter()
            .map(|sd| sd * self.rng.sample::<f64, _>(StandardNormal))
            .collect();
        let mut state = State::new(target, given, self.state.position.clone(), &model.mode);
        state.given.whiten(&coefficients, &mut state.position);
        let state = state.evaluated(&self.family, data)?;
        let log_weight = |State {
                              given,
                              position,
                              work,
                              excess,
                              ..
                          }: &State| {
            let whitened = work
                .point
                .iter()
                .zip(&given.sd)
                .map(|(x, sd)| (x / sd).powi(2));
            let squares =
                whitened.sum::<f64>() + dot(&given.hyper, &given.hyper) - dot(position, position);
            excess + 0.5 * squares + given.log_determinant
        };
        Some(self.offer(log_weight(&state) - log_weight(&self.state), state))
    }

    /// A random walk of the hyperparameters, screened as `jump` is.
    pub(super) fn nudge(&mut self, data: &Data) -> Option<f64> {
        let model = self.family.model(self.state.model);
        let given = model
            .quadratic
            .conditional(model.proposal.nudge(&self.state.given.hyper, &mut self.rng))?;
        if !accept(&mut self.rng, given.marginal - self.state.given.marginal) {
            return None;
        }
        let state = self.moved(data, self.state.model, given)?;
        Some(self.offer(
            state.surprise(&self.family) - self.state.surprise(&self.family),
            state,
        ))
    }

    /// Proposes a model and its hyperparameters afresh. The quadratic model screens the proposal,
    /// and the likelihood corrects it (Christen and Fox, "MCMC using an approximation").
    pub(super) fn jump(&mut self, data: &Data) -> Option<f64> {
        let target = self.choose(|(model, log_prior)| model.log_evidence + log_prior)?;
        let model = self.family.model(target);
        let given = model
            .quadratic
            .conditional(model.proposal.sample(&mut self.rng))?;
        let weight = |i: usize, given: &Conditional| {
            let model = self.family.model(i);
            model.level + given.marginal
                - model.log_evidence
                - model.proposal.log_density(&given.hyper)
        };
        if !accept(
            &mut self.rng,
            weight(target, &given) - weight(self.state.model, &self.state.given),
        ) {
            return None;
        }
        let state = self.moved(data, target, given)?;
        Some(self.offer(
            state.surprise(&self.family) - self.state.surprise(&self.family),
            state,
        ))
    }

    /// A step to a nearby model, which keeps the table as nearly as that model can.
    pub(super) fn hop(&mut self, data: &Data) -> Option<f64> {
        let (source, reach) = (self.state.model, 1 + usize::from(self.rng.random_bool(0.3)));
        let target = if self.rng.random_bool(0.5) {
            source + reach
        } else {
            source.checked_sub(reach)?
        };
        let (model, log_prior) = self.family.models.get(target)?;
        let mut hyper = self.state.given.hyper.clone();
        add_scaled(&mut hyper, 1.0, model.hyper());
        add_scaled(&mut hyper, -1.0, self.family.model(source).hyper());
        let (given, mut position) = (
            model.quadratic.conditional(hyper)?,
            self.state.position.clone(),
        );
        self.family.carry(source, target, &mut position);
        let log_odds = log_prior - self.family.models[source].1;
        let state =
            State::new(target, given, position, &model.mode).evaluated(&self.family, data)?;
        Some(self.offer(log_odds + state.excess - self.state.excess, state))
    }
}
