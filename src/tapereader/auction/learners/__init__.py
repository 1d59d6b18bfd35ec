"""The models that learn from features: boosted trees and networks."""
