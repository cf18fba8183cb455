"""Find stories that are alike as stories."""
