"""Renaming, merging, removing and describing classes."""

from fastapi import APIRouter

router = APIRouter(prefix="/api")
