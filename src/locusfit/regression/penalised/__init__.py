"""Penalised regression: a loss, a penalty, and a path that stops on a certificate."""
