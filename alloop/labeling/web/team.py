"""The annotators, their links and their agreement."""

from fastapi import APIRouter

router = APIRouter(prefix="/api")
