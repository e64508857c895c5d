"""What annotators are told."""

from fastapi import APIRouter

router = APIRouter(prefix="/api")
