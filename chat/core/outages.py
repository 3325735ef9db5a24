import logging

logger = logging.getLogger(__name__)


class OutageLogger:
    """Logs the start and the end of a service's outage once each, however many attempts fail in between."""

    def __init__(self, service: str) -> None:
        self.service = service
        self.is_active = False

    def record_failure(self, error: BaseException) -> None:
        if not self.is_active:
            logger.error("%s is out of reach: %s", self.service, error)
        self.is_active = True

    def record_success(self) -> None:
        if self.is_active:
            logger.warning("%s is back.", self.service)
        self.is_active = False
