"""Batched environments, policies and learners. Features come before samples in every tensor."""
