from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from chat.conversations import search
from chat.web.api.base import get_user, validate_data
from chat.web.api.serializers import ConversationSerializer, IdField

PAGE_SIZE = 30


class SearchSerializer(serializers.Serializer):
    q = serializers.CharField(help_text="Words, or their beginnings")
    before = IdField(required=False, help_text="Only conversations older than this one")


class PieceSerializer(serializers.Serializer):
    text = serializers.CharField()
    matched = serializers.BooleanField()


class HitSerializer(serializers.Serializer):
    conversation = ConversationSerializer()
    message = serializers.IntegerField(source="message_id", allow_null=True, help_text="Null if only the title matches")
    snippet = PieceSerializer(many=True, help_text="Plain text")


class HitPageSerializer(serializers.Serializer):
    results = HitSerializer(many=True)
    next = serializers.URLField(allow_null=True)


class SearchView(APIView):
    @extend_schema(parameters=[SearchSerializer], responses=HitPageSerializer)
    def get(self, request: Request) -> Response:
        """Finds your conversations in which a message or the title has all the words, newest first."""
        validated_data = validate_data(SearchSerializer, request.query_params)
        hits = search.search_own_conversations(
            get_user(request), validated_data["q"], PAGE_SIZE + 1, validated_data.get("before")
        )
        page = hits[:PAGE_SIZE]
        next_url = len(hits) > PAGE_SIZE and replace_query_param(
            request.build_absolute_uri(), "before", page[-1].cursor
        )
        return Response(HitPageSerializer({"results": page, "next": next_url or None}).data)
