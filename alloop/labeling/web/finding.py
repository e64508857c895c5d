"""Searching the pool, and answering a screenful of like items."""

from fastapi import APIRouter

router = APIRouter(prefix="/api")
