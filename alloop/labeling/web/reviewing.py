"""Reviewing labels, flags and confusions."""

from fastapi import APIRouter

router = APIRouter(prefix="/api")
