from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from chat.accounts import access
from chat.conversations import feedback
from chat.web.api.base import get_user, validate_data
from chat.web.api.serializers import FeedbackSerializer


class FeedbackView(APIView):
    @extend_schema(request=FeedbackSerializer, responses=FeedbackSerializer)
    def put(self, request: Request, pk: int) -> Response:
        """Sets or changes the thumb on an answer."""
        message = access.get_own_message(get_user(request), pk)
        return Response(
            FeedbackSerializer(feedback.set_feedback(message, **validate_data(FeedbackSerializer, request.data))).data
        )

    @extend_schema(responses={204: None})
    def delete(self, request: Request, pk: int) -> Response:
        """Takes the thumb back."""
        feedback.delete_feedback(access.get_own_message(get_user(request), pk))
        return Response(status=204)
